"""The schemas that llama.cpp's grammar compiler takes. Ollama's `format` goes through the same compiler."""

import re
from typing import Any

from adapters.refusals import Refusal, Refused, without_constraints
from normalizers.codec import Json
from normalizers.needs import Quirk
from normalizers.repairs import Repairs
from normalizers.request import schemas
from normalizers.request.admit import AnyRequest

_NARROW_GRAMMAR = Quirk("narrow_grammar", once=True)
"""The error does not say what was wrong, and another client's pattern may be one that this release compiles."""
_FAILED = (
    r"schema conversion failed|failed to parse grammar|invalid JSON schema in format|Unrecognized schema"
    r"|Failed to initialize samplers|Pattern must start with"
)
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems")
_MOST_REPETITIONS = 2000
_CLASSES = {"d": "0-9", "w": "A-Za-z0-9_"}
_TOKEN = re.compile(r"\\.|.", re.DOTALL)
_BEYOND_THE_COMPILER = re.compile(r"\\[A-Za-z1-9](?<!\\[nrtxuU])|\(\?|[*+?}]\?|\{\d*,?\d{4}")


def fit(request: AnyRequest, repairs: Repairs) -> AnyRequest:
    """Only once the server has refused the schema, since each release takes more."""
    if _NARROW_GRAMMAR not in request.needs:
        return request
    return schemas.with_schemas(request, _narrowed, repairs)


def fit_format(request: AnyRequest, repairs: Repairs) -> AnyRequest:
    """For a server that crashes on a grammar that it cannot parse, and so must never be sent one."""
    return schemas.with_format_schema(request, _narrowed, repairs)


def _narrowed(schema: Json) -> Json:
    result: Json = schemas.rewritten(schema, _narrowed_node)
    return result


def _narrowed_node(node: Json) -> Json:
    node = schemas.with_objects_for_booleans(node)
    beyond = [key for key in _COUNTS if _is_too_many(node.get(key))]
    if isinstance(node.get("pattern"), str):
        pattern = _with_plain_classes(node["pattern"])
        if pattern.startswith("^") and pattern.endswith("$") and not _BEYOND_THE_COMPILER.search(pattern):
            node["pattern"] = pattern
        else:
            beyond.append("pattern")
    return schemas.described(node, beyond)


def _is_too_many(count: Any) -> bool:
    return isinstance(count, int | float) and count >= _MOST_REPETITIONS


def _with_plain_classes(pattern: str) -> str:
    pieces = []
    in_class = False
    for token in _TOKEN.findall(pattern):
        if token in ("[", "]"):
            in_class = token == "["
        characters = _CLASSES.get(token[1:])
        if characters:
            token = characters if in_class else f"[{characters}]"
        pieces.append(token)
    return "".join(pieces)


def _narrow_grammar(refused: Refused) -> Quirk | None:
    return _NARROW_GRAMMAR if schemas.would_change(refused.request, _narrowed) else None


def _narrow_format(refused: Refused) -> Quirk | None:
    """llama-server drops a grammar that it cannot parse, and then stumbles over a reply that is not JSON."""
    request = refused.request
    return _NARROW_GRAMMAR if fit_format(request, Repairs({})) is not request else None


LAST_RESORT = Refusal(_FAILED, without_constraints)
REFUSALS = (Refusal(_FAILED, _narrow_grammar), Refusal("Failed to parse input at pos", _narrow_format), LAST_RESORT)
