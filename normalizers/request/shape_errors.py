"""Words what is wrong with a request's shape, naming the field as the client wrote it."""

from typing import Any

from pydantic_core import ErrorDetails

from normalizers.codec import Json
from normalizers.errors import GatewayError, invalid

_TYPE_NAMES = {
    "string_type": "a string",
    "bool_type": "true or false",
    "int_type": "an integer",
    "float_type": "a number",
    "list_type": "a list",
    "dict_type": "an object",
}


def missing(param: str) -> GatewayError:
    return invalid(param, f"`{param}` is required.", "missing_required_parameter")


def _param(problem: ErrorDetails, body: Json) -> str:
    """The path to the field. pydantic's location also names the members of unions, which the body does not have."""
    node: Any = body
    param = ""
    for step in problem["loc"]:
        if isinstance(step, int) or (isinstance(node, dict) and step in node):
            node = node[step]
            param += f"[{step}]" if isinstance(step, int) else f".{step}"
    if problem["type"] == "missing":
        param += f".{problem['loc'][-1]}"
    return param[1:]


def explain(problems: list[ErrorDetails], body: Json) -> GatewayError:
    """Explains the first bad field. Of a union's members, the one that got furthest says most."""
    params = [_param(problem, body) for problem in problems]
    within_first = [other for other in params if other.startswith((f"{params[0]}[", f"{params[0]}."))]
    param = max(within_first, key=len, default=params[0])
    here = [problem for problem, other in zip(problems, params, strict=True) if other == param]
    if here[0]["type"] == "missing":
        return missing(param)
    for problem in here:
        if problem["type"].endswith("too_short"):
            return invalid(param, f"`{param}` must not be empty.")
        if problem["type"] not in _TYPE_NAMES:
            return invalid(param, f"`{param}` must {problem['msg'].partition('should ')[2] or 'be valid'}.")
    kinds = dict.fromkeys(_TYPE_NAMES[problem["type"]] for problem in here)
    return invalid(param, f"`{param}` must be {' or '.join(kinds)}.", "invalid_type")
