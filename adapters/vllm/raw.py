"""A chat that goes round vLLM's parsers: `/tokenize` renders it, and `/v1/completions` continues the token ids."""

from adapters.base import BackendRequest
from adapters.client import BackendClient, BackendResponse
from adapters.lookup import count_at, list_at
from normalizers.codec import Json, as_object
from normalizers.errors import broken

_OF_THE_PROMPT = frozenset(
    {
        *("messages", "tools", "documents", "chat_template", "chat_template_kwargs", "reasoning_effort"),
        *("add_generation_prompt", "continue_final_message", "add_special_tokens"),
    }
)
_OF_A_CHAT_ONLY = _OF_THE_PROMPT | {
    *("tool_choice", "parallel_tool_calls", "include_reasoning", "max_completion_tokens", "logprobs", "top_logprobs")
}


class RawChat(BackendRequest):
    """Its body is still the chat's, which is what a person wants to see of it. `send` splits it."""


async def send(
    client: BackendClient, tokenize: str, chat: RawChat, headers: dict[str, str], limit: int
) -> BackendResponse:
    """A refusal of the first call, such as the template's, is the response."""
    given = list_at(chat.body, "kv_transfer_params", "prompt_token_ids")  # Of a reply that is being continued.
    prompt = {name: value for name, value in chat.body.items() if name in _OF_THE_PROMPT or name == "model"}
    if given:
        prompt = {"model": chat.body["model"], "prompt": "Hi"}  # Only to learn the window.
    response = await client.post(tokenize, prompt, headers)
    if response.status != 200:
        return response
    with response:
        rendered = as_object(await response.read_up_to(limit))
    tokens = given or list_at(rendered, "tokens")
    if not tokens:
        raise broken("its `/tokenize` gave no tokens")
    return await client.post(chat.path, _completion(chat.body, tokens, count_at(rendered, "max_model_len")), headers)


def _completion(chat: Json, tokens: list[int], window: int) -> Json:
    body = {name: value for name, value in chat.items() if name not in _OF_A_CHAT_ONLY}
    body["prompt"] = tokens
    if list_at(chat, "kv_transfer_params", "prompt_token_ids"):
        del body["kv_transfer_params"]
    # Unlike a chat, a completion ends after 16 tokens by default. A prompt that is too long is the server's to refuse.
    room = window - len(tokens) if window > len(tokens) else window
    limits = (chat.get("max_completion_tokens") or chat.get("max_tokens"), room)
    body["max_tokens"] = min(filter(None, limits), default=None)
    if chat.get("logprobs"):
        body["logprobs"] = chat.get("top_logprobs") or 0
    return body
