"""What a request's format or grammar says of the answer, under each server's name for it."""

from typing import Any

from normalizers.codec import Json, as_object, show

_JSON = ("json", "json_object", "guided_json", "json_schema")
_OTHER = ("choice", "regex", "grammar", "ebnf", "guided_choice", "guided_regex", "guided_grammar")
_FIELDS = frozenset({"structured_outputs", *_JSON, *_OTHER})
_SCALAR_STARTS = {"string": '"', "integer": "-0123456789", "number": "-0123456789"}


def _given(body: Json, names: tuple[str, ...]) -> Any:
    if _FIELDS.isdisjoint(body):
        return None
    group = body.get("structured_outputs")
    fields = body | group if isinstance(group, dict) else body
    return next((fields[name] for name in names if fields.get(name)), None)


def grammar_of(body: Json) -> str:
    """The text of the grammar, if there is one, that the server holds the reply to from its first token on."""
    grammar = _given(body, _JSON + _OTHER)
    return show(grammar) if grammar else ""


def has_json_grammar(body: Json) -> bool:
    return bool(_given(body, _JSON))


def schema_of(body: Json) -> Json:
    """The schema of the answer. Empty if there is none."""
    described = (body.get("response_format") or {}).get("json_schema")
    schema = described.get("schema") if isinstance(described, dict) else _given(body, _JSON)
    if isinstance(schema, str):
        schema = as_object(schema)
    return schema if isinstance(schema, dict) else {}


def json_starts(body: Json) -> str:
    """The characters with which the JSON answer may begin."""
    kind = schema_of(body).get("type")
    scalar_starts = _SCALAR_STARTS.get(kind, "") if isinstance(kind, str) else ""
    return "{[" + scalar_starts
