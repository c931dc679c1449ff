"""Checks a value against a schema that a client wrote, in bounded time and with no look at the network."""

from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

from normalizers.codec import Json, dumps

MAX_CHECKS = 10_000
"""Keywords to apply. Each costs some microseconds of the event loop."""
_UNBOUNDED = ("pattern", "uniqueItems", "unevaluatedItems", "unevaluatedProperties")
"""Keywords of which one use can take any time. They are not checked."""


def breaks(value: Any, schema: Json) -> bool:
    """True only if that is certain: a schema that is faulty or too costly proves nothing."""
    if not schema or b'"patternProperties"' in dumps(schema):
        return False
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    checks = count()

    def counted(check: Callable[..., Any], *arguments: Any) -> Any:
        if next(checks) > MAX_CHECKS:
            raise TimeoutError
        return check(*arguments)

    keywords = {name: partial(counted, check) for name, check in Draft202012Validator.VALIDATORS.items()}
    validator = validators.extend(Draft202012Validator, keywords | dict.fromkeys(_UNBOUNDED))
    try:
        return not validator(_in_one_draft(schema), registry=Registry()).is_valid(value)
    except Exception:  # noqa: BLE001 - a malformed schema can make the library raise anything.
        return False


def _in_one_draft(node: Any) -> Any:
    """`$schema` would make the library change to a validator that does not count."""
    if isinstance(node, list):
        return list(map(_in_one_draft, node))
    if not isinstance(node, dict):
        return node
    return {key: _in_one_draft(item) for key, item in node.items() if key != "$schema" or not isinstance(item, str)}
