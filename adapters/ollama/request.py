"""A request in Ollama's form. Ollama ignores what it does not know, so each field is mapped, dropped or refused."""

from typing import Any

from adapters.base import cannot
from adapters.lookup import dig, text_at
from normalizers.codec import Json, as_object
from normalizers.errors import invalid
from normalizers.repairs import Repair, Repairs
from normalizers.request.history import calls_of, reasoning_of
from normalizers.request.kinds import ChatRequest, CompletionRequest, Generation, Request, text_of, tool_name

_OPTIONS = {
    **{name: name for name in ("temperature", "top_p", "top_k", "min_p", "typical_p", "seed", "num_ctx")},
    **{name: name for name in ("frequency_penalty", "presence_penalty", "repeat_penalty", "repeat_last_n")},
    "repetition_penalty": "repeat_penalty",
    "max_tokens": "num_predict",
    "max_completion_tokens": "num_predict",
}
_AS_THEY_ARE = ("model", "keep_alive", "think", "dimensions", "suffix", "top_logprobs")
# Read below, or enforced by weir.
_HANDLED = frozenset(
    {
        *_OPTIONS,
        *_AS_THEY_ARE,
        *("messages", "prompt", "input", "options", "stream", "stream_options", "stop", "n", "best_of", "logprobs"),
        *("tools", "tool_choice", "parallel_tool_calls", "response_format", "reasoning_effort", "encoding_format"),
    }
)
_REFUSED = ("logit_bias", "echo", "functions", "audio")
_EFFORTS = {"none": False, "minimal": "low", "xhigh": "high"}


def encode(request: Request, repairs: Repairs) -> tuple[str, Json]:
    """The route under `/api`, and its body."""
    given = {name: value for name, value in request.body.items() if value is not None}
    if refused := next((name for name in _REFUSED if given.get(name)), None):
        raise cannot("Ollama", refused)
    options = given["options"] if isinstance(given.get("options"), dict) else {}
    body = {name: given[name] for name in _AS_THEY_ARE if name in given}
    body["options"] = {new: given[old] for old, new in _OPTIONS.items() if old in given} | options
    body["truncate"] = False
    if isinstance(request, Generation):
        body |= _generation(request, body["options"])
    if isinstance(request, ChatRequest):
        route, body = "chat", _chat(request) | body
        if set(given.get("chat_template_kwargs", ())) == {"enable_thinking"}:
            body.setdefault("think", given.pop("chat_template_kwargs")["enable_thinking"])
    elif isinstance(request, CompletionRequest):
        route, body = "generate", _completion(request) | body
    else:
        route, body["input"] = "embed", _texts(list(request.texts()), "input")
    if (unknown := given.keys() - _HANDLED) and not repairs.fire(Repair.FIELD_DROPPED):
        body = {name: given[name] for name in unknown} | body
    return route, body


def _generation(request: Generation, options: Json) -> Json:
    if request.n > 1:
        raise cannot("Ollama", "n", "Send one request for each choice")
    if request.search_field:
        raise cannot("Ollama", request.search_field)
    if request.body.get("max_tokens") == 0:
        raise cannot("Ollama", "max_tokens", "It takes 0 for no limit: ask for at least 1")
    body: Json = {"stream": request.stream, "shift": False}
    if request.stops:
        body["options"] = options | {"stop": request.stops}
    if request.wants_json:
        body["format"] = dig(request.body, "response_format", "json_schema", "schema") or "json"
    if (logprobs := request.body.get("logprobs")) is not None and logprobs is not False:
        body |= {"logprobs": True} if logprobs is True else {"logprobs": True, "top_logprobs": logprobs}
    return body


def _texts(prompts: list[Any], field: str) -> list[str]:
    if not all(isinstance(prompt, str) for prompt in prompts):
        raise cannot("Ollama", field, "It takes no token ids: send text")
    return prompts


def _completion(request: CompletionRequest) -> Json:
    if len(request.prompts) > 1:
        raise cannot("Ollama", "prompt", "It takes one at a time: send a request for each")
    # Only the template knows how to fill in the middle. Otherwise it would wrap the prompt as a chat.
    return {"prompt": _texts(request.prompts, "prompt")[0], "raw": not request.body.get("suffix")}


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
