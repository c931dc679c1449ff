"""A request in Ollama's form. Ollama ignores what it does not know, so each field is mapped, dropped or refused."""

from typing import Any

from adapters.base import cannot
from adapters.lookup import dig, text_at
from adapters.parameters import BY_WEIR, FOREIGN, FOREIGN_EMBEDDINGS, SENT, Native, Parameters, Sent, Translated, each
from adapters.translation.adapter import only_texts
from normalizers.codec import Json, as_object
from normalizers.errors import invalid
from normalizers.needs import Without
from normalizers.repairs import Repairs
from normalizers.request.history import calls_of, reasoning_of
from normalizers.request.kinds import (
    ChatRequest,
    CompletionRequest,
    EmbeddingRequest,
    Generation,
    Request,
    text_of,
    tool_name,
)

SERVER = "Ollama"
_OPTIONS = "temperature top_p top_k min_p typical_p seed num_ctx frequency_penalty presence_penalty repeat_last_n"
PARAMETERS = Parameters(
    SERVER,
    {
        **FOREIGN,
        **FOREIGN_EMBEDDINGS,
        **each(SENT, "model keep_alive think dimensions suffix top_logprobs"),
        **{name: Sent(f"options.{name}") for name in _OPTIONS.split()},
        **each(Sent("options.repeat_penalty"), "repeat_penalty repetition_penalty"),
        **each(Sent("options.num_predict"), "max_tokens max_completion_tokens"),
        **each(Translated("translated"), "prompt tools logprobs"),
        "tool_choice": BY_WEIR,
        "stop": Translated("`options.stop`"),
        "response_format": Translated("`format`"),
        "reasoning_effort": Translated("`think`"),
        "options": Native(),
    },
)
_EFFORTS = {"none": False, "minimal": "low", "xhigh": "high"}


def encode(request: Request, repairs: Repairs) -> tuple[str, Json]:
    """The route under `/api`, and its body. Unless the client asks for it, nothing is shortened."""
    if isinstance(request, ChatRequest):
        request = _with_one_switch_for_thinking(request)
    truncate, shift = request.body.get("truncate") or False, request.body.get("shift") or False
    body: Json = {"options": {}, "truncate": truncate}
    body |= PARAMETERS.fit(request.changed("truncate", "shift").body, repairs)
    if isinstance(request, Generation):
        body |= _generation(request, body["options"]) | {"shift": shift}
    if isinstance(request, ChatRequest):
        return "chat", _chat(request) | body
    if isinstance(request, CompletionRequest):
        return "generate", _completion(request) | body
    assert isinstance(request, EmbeddingRequest)
    return "embed", body | {"input": only_texts(SERVER, "input", request.inputs)}


def _with_one_switch_for_thinking(request: ChatRequest) -> ChatRequest:
    body = request.body
    reasoning = body.get("reasoning")
    if isinstance(reasoning, dict) and set(reasoning) == {"effort"} and text_at(reasoning, "effort"):
        effort = body.get("reasoning_effort") or reasoning["effort"]
        if Without("reasoning_effort") not in request.needs:
            request = request.changed("reasoning", reasoning_effort=effort)
    if set(body.get("chat_template_kwargs") or ()) == {"enable_thinking"}:
        if not request.body.get("reasoning_effort"):
            request = request.with_defaults(think=body["chat_template_kwargs"]["enable_thinking"])
        request = request.changed("chat_template_kwargs")
    return request


def _generation(request: Generation, options: Json) -> Json:
    body: Json = {"stream": request.stream}
    if request.stops:
        body["options"] = options | {"stop": request.stops}
    if request.wants_json:
        given = request.body["response_format"]
        body["format"] = dig(given, "json_schema", "schema") or given.get("schema") or "json"
    logprobs = request.body.get("logprobs")
    if logprobs is True:
        body["logprobs"] = True
    elif type(logprobs) is int:
        body |= {"logprobs": True, "top_logprobs": logprobs}
    return body


def _completion(request: CompletionRequest) -> Json:
    if len(request.prompts) > 1:
        raise cannot(SERVER, "prompt", "It takes one at a time: send a request for each")
    if request.prompts == [""]:
        raise cannot(SERVER, "prompt", "It takes an empty one for an order to load the model: send some text")
    # Only the template knows how to fill in the middle. Otherwise it would wrap the prompt as a chat.
    return {"prompt": only_texts(SERVER, "prompt", request.prompts)[0], "raw": not request.body.get("suffix")}


def _chat(request: ChatRequest) -> Json:
    messages = []
    names: dict[str, str] = {}
    for at, message in enumerate(request.messages):
        names |= {call["id"]: tool_name(call) for call in calls_of(message)}
        fields = {
            "images": _images(message.get("content"), f"messages[{at}].content"),
            "thinking": reasoning_of(message),
            "tool_calls": list(map(_call, calls_of(message))),
            "tool_call_id": message.get("tool_call_id"),
            "tool_name": names.get(message.get("tool_call_id") or ""),
        }
        plain = {"role": message["role"], "content": text_of(message.get("content"))}
        messages.append(plain | {name: value for name, value in fields.items() if value})
    body: Json = {"messages": messages}
    if tools := request.chosen_tools:
        body["tools"] = tools
    if effort := request.body.get("reasoning_effort"):
        body["think"] = _EFFORTS.get(effort, effort)
    return body


def _call(call: Json) -> Json:
    arguments = dig(call, "function", "arguments")
    arguments = as_object(arguments) if isinstance(arguments, str) else arguments
    return {"id": call["id"], "function": {"name": tool_name(call), "arguments": arguments or {}}}


def _images(content: Any, param: str) -> list[str]:
    images = []
    for at, part in enumerate(content if isinstance(content, list) else ()):
        if part["type"] == "text":
            continue
        header, _, data = (text_at(part, "image_url", "url") or text_at(part, "image_url")).partition(",")
        if not (header.startswith("data:") and header.endswith(";base64")):
            message = f"Ollama takes only text, and images as base64 `data:` URLs. `{param}[{at}]` is neither."
            raise invalid(f"{param}[{at}]", message, "unsupported_value")
        images.append(data)
    return images
