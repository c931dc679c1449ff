"""Checks answers against schemas that a client wrote, in bounded time and with no look at the network.

Only a sure breach counts. So some keywords are not checked, and a schema that is faulty or too costly proves nothing.
"""

import time
from collections.abc import Iterable, Iterator
from typing import Any

from normalizers.codec import Json, dumps, loads

MAX_SECONDS = 0.05
"""Of the event loop's processor time, for all the answers of one reply."""
_MAX_BYTES = 1 << 18
_CHECKED = (
    *("type", "enum", "const", "allOf", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("properties", "required", "additionalProperties", "minProperties", "maxProperties", "dependentRequired"),
    *("items", "prefixItems", "minItems", "maxItems", "minLength", "maxLength", "$ref"),
)
"""One use of `pattern` or `uniqueItems` can take any time, and `multipleOf` fails on rounding. `not` and `if` would
turn a keyword that is passed over into a breach."""


def any_breaks(answers: Iterable[tuple[str, Json]]) -> bool:
    """Whether one of the texts is no JSON, or breaks the schema beside it."""
    validator_class = _validator_class()
    deadline = time.thread_time() + MAX_SECONDS
    _stop_at(deadline, validator_class)
    for text, schema in answers:
        try:
            value = loads(text)
        except ValueError:
            return True
        if len(text) <= _MAX_BYTES and time.thread_time() < deadline and _breaks(value, schema, validator_class):
            return True
    return False


def _breaks(value: Any, schema: Json, validator_class: Any) -> bool:
    from referencing import Registry

    spelled = dumps(schema)
    # `additionalProperties` would run the patterns of `patternProperties`.
    if not schema or len(spelled) > _MAX_BYTES or b'"patternProperties"' in spelled:
        return False
    try:
        # The default registry would fetch what it lacks.
        return not validator_class(_self_contained(schema), registry=Registry()).is_valid(value)
    except Exception:  # noqa: BLE001 - a malformed schema can make the library raise anything.
        return False


def _validator_class() -> Any:
    """The library is slow to load, and most processes never need it."""
    from jsonschema import Draft202012Validator, validators

    keywords = {name: Draft202012Validator.VALIDATORS[name] for name in _CHECKED}
    return validators.create({}, keywords | {"anyOf": _any_of, "oneOf": _any_of})


def _stop_at(deadline: float, validator_class: Any) -> None:
    """Makes the class raise TimeoutError when it enters a subschema too late."""
    descend = validator_class.descend

    def descend_in_time(*arguments: Any, **options: Any) -> Any:
        if time.thread_time() > deadline:
            raise TimeoutError
        return descend(*arguments, **options)

    validator_class.descend = descend_in_time


def _any_of(validator: Any, branches: list[Any], value: Any, schema: Json) -> Iterator[Any]:
    """The library's own keeps every error of every branch, each with a copy of the value."""
    error = None
    for branch in branches:
        error = next(validator.descend(value, branch), None)
        if error is None:
            return
    if error is not None:
        yield error


def _self_contained(node: Any) -> Any:
    """Without what leads to another document, which the library would check by its own rules and with no deadline."""
    if isinstance(node, list):
        return [_self_contained(item) for item in node]
    if not isinstance(node, dict):
        return node
    return {key: _self_contained(item) for key, item in node.items() if not _leads_outside(key, item)}


def _leads_outside(key: str, value: Any) -> bool:
    if not isinstance(value, str):
        return False
    return key in ("$schema", "$id") or (key == "$ref" and not value.startswith("#"))
