"""Checks a value against a schema that a client wrote, in bounded time and with no look at the network."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from normalizers.codec import Json, dumps

MAX_SECONDS = 0.05
"""Of the event loop's processor time. It is checked before each keyword."""
_MAX_BYTES = 1 << 18
_UNBOUNDED = ("pattern", "uniqueItems", "unevaluatedItems", "unevaluatedProperties")
"""Keywords of which one use can take any time. They are not checked."""


def breaks(value: Any, schema: Json) -> bool:
    """A schema that is faulty or too costly proves nothing. An empty registry keeps `$ref` from fetching anything."""
    spelled = dumps(schema)
    too_large = len(spelled) > _MAX_BYTES or len(dumps(value)) > _MAX_BYTES
    if not schema or too_large or b'"patternProperties"' in spelled:
        return False
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    deadline = time.thread_time() + MAX_SECONDS

    def timed(check: Callable[..., Any], *arguments: Any) -> Any:
        if time.thread_time() > deadline:
            raise TimeoutError
        return check(*arguments)

    keywords = {name: partial(timed, check) for name, check in Draft202012Validator.VALIDATORS.items()}
    validator = validators.extend(Draft202012Validator, keywords | dict.fromkeys(_UNBOUNDED))
    try:
        return not validator(_in_one_draft(schema), registry=Registry()).is_valid(value)
    except Exception:  # noqa: BLE001 - a malformed schema can make the library raise anything.
        return False


def _in_one_draft(node: Any) -> Any:
    """`$schema` would make the library change to a validator that has no deadline."""
    if isinstance(node, list):
        return list(map(_in_one_draft, node))
    if not isinstance(node, dict):
        return node
    return {key: _in_one_draft(item) for key, item in node.items() if key != "$schema" or not isinstance(item, str)}
