"""The fields that weir knows, and their types. Their ranges are the target's to check.

A body is only checked against these; it is never rebuilt from them.
"""

from functools import cache
from typing import Annotated, Any, Literal, Required, TypeVar

from pydantic import Field, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails
from typing_extensions import TypedDict

from normalizers.codec import Json
from normalizers.errors import GatewayError, invalid
from normalizers.request.kinds import ChatRequest, CompletionRequest, EmbeddingRequest, Request

_T = TypeVar("_T")
List = Annotated[list[_T], Field(fail_fast=True)]  # A million bad items make one error, not a million.
Some = Annotated[list[_T], Field(fail_fast=True, min_length=1)]
Count = Annotated[int, Field(ge=1)]
Natural = Annotated[int, Field(ge=0)]
Number = Annotated[float, Field(allow_inf_nan=False)]
Word = Annotated[str, Field(min_length=1, max_length=256)]
Object = dict[Any, Any]
Texts = str | Some[Natural] | Some[str | Natural] | Some[str | Some[Natural | str]]


class Image(TypedDict):
    url: str


class Part(TypedDict, total=False):
    type: Required[Word]
    text: str | None
    image_url: Image | str | None


class PastFunction(TypedDict, total=False):
    name: Required[str]
    arguments: str | Object | None


class PastCall(TypedDict, total=False):
    id: Required[str]
    type: str | None
    function: PastFunction


class Message(TypedDict, total=False):
    role: Required[Word]
    content: str | List[Part] | None
    tool_calls: List[PastCall] | None
    tool_call_id: str | None


class Function(TypedDict, total=False):
    name: Required[Word]
    description: str | None
    parameters: Object | None


class Tool(TypedDict, total=False):
    type: Required[Word]
    function: Function


class AllowedTools(TypedDict):
    mode: Literal["auto", "required"]
    tools: Some[Tool]


class ToolChoice(Tool, total=False):
    allowed_tools: AllowedTools


class JsonSchema(TypedDict, total=False):
    schema: Object | None


class ResponseFormat(TypedDict, total=False):
    type: Required[Word]
    json_schema: JsonSchema | None


class StreamOptions(TypedDict, total=False):
    include_usage: bool | None


class GenerationBody(TypedDict, total=False):
    stream: bool | None
    stream_options: StreamOptions | None
    n: Count | None
    best_of: Count | None
    use_beam_search: bool | None
    temperature: Number | None
    top_p: Number | None
    top_k: int | None
    min_p: Number | None
    frequency_penalty: Number | None
    presence_penalty: Number | None
    repetition_penalty: Number | None
    logit_bias: Object | List[Any] | None
    seed: int | None
    stop: str | List[str] | None
    include_stop_str_in_output: bool | None
    echo: bool | None
    response_format: ResponseFormat | None
    max_completion_tokens: Natural | None


class ChatBody(GenerationBody, total=False):
    messages: Required[Some[Message]]
    tools: List[Tool] | None
    tool_choice: Literal["none", "auto", "required"] | ToolChoice | None
    parallel_tool_calls: bool | None
    max_tokens: Natural | None
    logprobs: bool | Natural | None
    top_logprobs: int | None
    reasoning_effort: str | None
    chat_template_kwargs: Object | None
    continue_final_message: bool | str | None


class CompletionBody(GenerationBody, total=False):
    prompt: Texts | None
    prompt_embeds: str | Some[str] | None
    suffix: str | None
    max_tokens: int | None
    logprobs: int | bool | None


class EmbeddingBody(TypedDict, total=False):
    input: Texts | None
    messages: Some[Message] | None
    encoding_format: Literal["float", "base64"] | None
    dimensions: Count | None


_SHAPES: dict[type[Request], Any] = {
    ChatRequest: ChatBody,
    CompletionRequest: CompletionBody,
    EmbeddingRequest: EmbeddingBody,
}
_TYPE_NAMES = {
    "string_type": "a string",
    "bool_type": "true or false",
    "int_type": "an integer",
    "float_type": "a number",
    "list_type": "a list",
    "dict_type": "an object",
}


@cache
def _adapter(kind: type[Request]) -> TypeAdapter[Any]:
    return TypeAdapter(_SHAPES[kind])


def check(request: Request) -> None:
    try:
        _adapter(type(request)).validator.validate_python(request.body, strict=True)
    except ValidationError as error:
        raise _refusal(error.errors(include_url=False), request.body) from None
    if isinstance(request, ChatRequest):
        _check_companions(request)
    elif isinstance(request, CompletionRequest) and not request.prompts:
        raise missing("prompt")
    elif isinstance(request, EmbeddingRequest) and request.body.get("input") is None:
        if request.body.get("messages") is None:
            raise missing("input")
        _check_companions(ChatRequest({"messages": request.body["messages"]}))


def missing(param: str) -> GatewayError:
    return invalid(param, f"`{param}` is required.", "missing_required_parameter")


def _check_companions(request: ChatRequest) -> None:
    """Fields that are required because of another's value."""
    for at, message in enumerate(request.messages):
        role, content = message["role"], message.get("content")
        if content is None and role in ("user", "system", "developer"):
            raise missing(f"messages[{at}].content")
        if role == "tool" and message.get("tool_call_id") is None:
            raise missing(f"messages[{at}].tool_call_id")
        if type(content) is list:
            _check_tagged(content, ("text", "image_url"), "messages[{1}].content[{0}]", at)
        if calls := message.get("tool_calls"):
            _check_tagged(calls, ("function",), "messages[{1}].tool_calls[{0}]", at)
    _check_tagged(request.tools, ("function",), "tools[{0}]")
    for name, kinds in (("tool_choice", ("function", "allowed_tools")), ("response_format", ("json_schema",))):
        if isinstance(request.body.get(name), dict):
            _check_tagged([request.body[name]], kinds, name)


def _check_tagged(items: list[Json], kinds: tuple[str, ...], param: str, message: int = 0) -> None:
    for at, item in enumerate(items):
        kind = item.get("type") or kinds[0]
        if kind in kinds and item.get(kind) is None:
            raise missing(f"{param.format(at, message)}.{kind}")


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


def _refusal(problems: list[ErrorDetails], body: Json) -> GatewayError:
    """Explains the first bad field. Of a union's members, the one that got furthest says most."""
    params = [_param(problem, body) for problem in problems]
    param = max(
        (other for other in params if other.startswith((f"{params[0]}[", f"{params[0]}."))), key=len, default=params[0]
    )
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
