"""The fields that weir knows, and their types. Their ranges are the target's to check.

A body is only checked against these; it is never rebuilt from them.
"""

from functools import cache
from typing import Annotated, Any, Literal, Required, TypeVar

from pydantic import Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from normalizers.codec import Json
from normalizers.errors import invalid
from normalizers.request.kinds import ChatRequest, CompletionRequest, EmbeddingRequest, Request
from normalizers.request.shape_errors import explain, missing

__all__ = ["check", "missing"]

_T = TypeVar("_T")
List = Annotated[list[_T], Field(fail_fast=True)]  # A million bad items make one error, not a million.
Some = Annotated[list[_T], Field(fail_fast=True, min_length=1)]
Count = Annotated[int, Field(ge=1)]
Natural = Annotated[int, Field(ge=0)]
Number = Annotated[float, Field(allow_inf_nan=False)]
Word = Annotated[str, Field(min_length=1, max_length=256)]
Object = dict[Any, Any]
Texts = str | Some[Natural] | Some[str | Natural] | Some[str | Some[Natural | str] | Object] | Object


class Image(TypedDict):
    """A picture, by its address or as a data URL."""

    url: str


class Part(TypedDict, total=False):
    """One part of a message's content."""

    type: Required[Word]
    text: str | None
    image_url: Image | str | None


class PastFunction(TypedDict, total=False):
    """The name and arguments of a call in the history."""

    name: Required[str]
    arguments: str | Object | None


class PastCall(TypedDict, total=False):
    """A tool call in the history."""

    id: Required[str]
    type: str | None
    function: PastFunction


class Message(TypedDict, total=False):
    """One turn of a conversation."""

    role: Required[Word]
    content: str | List[Part] | None
    tool_calls: List[PastCall] | None
    tool_call_id: str | None


class Function(TypedDict, total=False):
    """A function that the model is offered."""

    name: Required[Word]
    description: str | None
    parameters: Object | None


class Tool(TypedDict, total=False):
    """A tool of any type."""

    type: Required[Word]
    function: Function


class AllowedTools(TypedDict):
    """The tools to which a `tool_choice` narrows the offer."""

    mode: Literal["auto", "required"]
    tools: Some[Tool]


class ToolChoice(Tool, total=False):
    """A `tool_choice` that names one tool or several."""

    allowed_tools: AllowedTools


class JsonSchema(TypedDict, total=False):
    """The details of a format of the type `json_schema`."""

    schema: Object | None


class ResponseFormat(TypedDict, total=False):
    """The form that the answer is to take."""

    type: Required[Word]
    json_schema: JsonSchema | None


class StreamOptions(TypedDict, total=False):
    """What a stream is to carry besides the reply."""

    include_usage: bool | None


class GenerationBody(TypedDict, total=False):
    """The fields that chats and completions share."""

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
    """A request to `/v1/chat/completions`."""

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
    """A request to `/v1/completions`."""

    prompt: Texts | None
    prompt_embeds: str | Some[str] | None
    suffix: str | None
    max_tokens: int | None
    logprobs: int | bool | None


class EmbeddingBody(TypedDict, total=False):
    """A request to `/v1/embeddings`."""

    input: Texts | None
    messages: Some[Message] | None
    encoding_format: Literal["float", "base64"] | None
    dimensions: Count | None


_SHAPES: dict[type[Request], Any] = {
    ChatRequest: ChatBody,
    CompletionRequest: CompletionBody,
    EmbeddingRequest: EmbeddingBody,
}


@cache
def _adapter(kind: type[Request]) -> TypeAdapter[Any]:
    return TypeAdapter(_SHAPES[kind])


def check(request: Request) -> None:
    try:
        _adapter(type(request)).validator.validate_python(request.body, strict=True)
    except ValidationError as error:
        raise explain(error.errors(include_url=False), request.body) from None
    if isinstance(request, ChatRequest):
        _check_companions(request)
    elif isinstance(request, CompletionRequest):
        _check_prompts(request.prompts, "prompt")
    elif isinstance(request, EmbeddingRequest) and request.body.get("input") is not None:
        _check_prompts(request.inputs, "input")
    elif request.body.get("messages") is None:
        raise missing("input")
    else:
        _check_companions(ChatRequest({"messages": request.body["messages"]}))


def _check_prompts(prompts: list[Any], field: str) -> None:
    """Some servers take a prompt as an object, with its images or sound beside its text."""
    if not prompts:
        raise missing(field)
    if any(type(prompt) is dict and type(prompt.get("prompt_string")) is not str for prompt in prompts):
        message = f"`{field}` must be a string or a list. An object in it must have its text in `prompt_string`."
        raise invalid(field, message, "invalid_type")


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
