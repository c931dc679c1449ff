"""From a request's `messages` or `prompt` to tokens that fit the context."""

import contextlib
import json
from typing import Any

from local_engine.api.fields import Fields
from local_engine.errors import RequestError
from local_engine.startup import LoadedModel

ROLES = ("system", "developer", "user", "assistant", "tool")


def render_chat(body: Fields, model: LoadedModel) -> str:
    messages = [_message(message) for message in body.children("messages")]
    if not messages:
        raise body.wrong("messages", "a list of at least one message")
    tools = [tool.raw for tool in body.children("tools")]
    if body.raw.get("tool_choice") == "none":
        tools = []
    return model.template.render(
        {
            "add_generation_prompt": body.get("add_generation_prompt", True),
            **body.child("chat_template_kwargs").raw,
            "messages": messages,
            "tools": tools or None,
        }
    )


def chat_prompt(body: Fields, model: LoadedModel) -> list[int]:
    return _encode(render_chat(body, model), model, "messages", add_start=False)


def completion_prompts(body: Fields) -> list[str | list[int]]:
    prompt = body.raw.get("prompt")
    prompts = [prompt]
    if isinstance(prompt, list) and not _is_tokens(prompt):
        prompts = prompt
    checked = [each for each in prompts if isinstance(each, str) or _is_tokens(each)]
    if len(checked) < len(prompts):
        raise body.wrong("prompt", "a string, a list of token ids, or a list of either")
    return checked  # type: ignore[return-value]


def completion_tokens(prompt: str | list[int], model: LoadedModel) -> list[int]:
    if isinstance(prompt, str):
        return _encode(prompt, model, "prompt", add_start=True)
    if not all(0 <= token < model.tokenizer.vocabulary for token in prompt):
        raise RequestError(f"Token ids must be from 0 to {model.tokenizer.vocabulary - 1}.", "prompt")
    return _fitting(prompt, model, "prompt")


def _is_tokens(value: object) -> bool:
    return isinstance(value, list) and all(type(item) is int for item in value)


def _message(message: Fields) -> dict[str, Any]:
    if (role := message.get("role", "")) not in ROLES:
        raise message.wrong("role", f"one of {', '.join(ROLES)}")
    result = {key: value for key, value in message.raw.items() if value is not None and key != "tool_calls"}
    result |= {"role": "system" if role == "developer" else role, "content": _content(message)}
    if calls := message.children("tool_calls"):
        result["tool_calls"] = [call.raw | {"function": _function(call.child("function"))} for call in calls]
    return result


def _content(message: Fields) -> str:
    if not isinstance(message.raw.get("content"), list):
        return message.get("content", "")
    texts = []
    for part in message.children("content"):
        if (kind := part.get("type", "")) not in ("text", "refusal"):
            raise part.wrong("type", f"text, since the bundled engine cannot read {kind or 'other'} parts")
        texts.append(part.get(kind, ""))
    return "\n".join(texts)


def _function(function: Fields) -> dict[str, Any]:
    """Templates expect arguments as an object, where OpenAI's format has them as JSON text."""
    arguments = function.raw.get("arguments") or {}
    if isinstance(arguments, str):
        with contextlib.suppress(ValueError, RecursionError):
            arguments = json.loads(arguments)
    return function.raw | {"arguments": arguments}


def _encode(text: str, model: LoadedModel, param: str, *, add_start: bool) -> list[int]:
    # Tokenizing megabytes takes seconds and a great deal of memory, and cannot change the answer.
    fewest = len(model.tokenizer.unquote(text)) // model.tokenizer.longest_token
    if fewest > model.max_context:
        raise _too_long(f"at least {fewest}", model, param)
    return _fitting(model.tokenizer.encode(text, add_start=add_start), model, param)


def _fitting(tokens: list[int], model: LoadedModel, param: str) -> list[int]:
    if not tokens:
        raise RequestError("The prompt is empty.", param)
    if len(tokens) >= model.max_context:
        raise _too_long(str(len(tokens)), model, param)
    return tokens


def _too_long(length: str, model: LoadedModel, param: str) -> RequestError:
    return RequestError(
        f"This model's maximum context length is {model.max_context} tokens and the prompt has {length} tokens, "
        "which leaves no room for a reply: shorten it.",
        param,
        code="context_length_exceeded",
    )
