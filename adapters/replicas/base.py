"""A server that reports its load and continues replies.

A continuation is exact or there is none: the server must render it as the first prompt, followed by what was said.
"""

import re
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from adapters.openai.adapter import OpenAI
from normalizers.codec import Json, as_object
from normalizers.errors import GatewayError
from normalizers.events import Extra
from normalizers.profiles.profile import Thinking
from normalizers.repairs import Repairs
from normalizers.request.constraints import grammar_of
from normalizers.request.kinds import ChatRequest, CompletionRequest, Generation

_PATIENCE = 15
_OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "n_predict")
_WOULD_RESTART = ("frequency_penalty", "presence_penalty", "thinking_token_budget", "thinking_budget_tokens")
_WOULD_SHOW_ANOTHER_PROMPT = ("echo", "prompt_logprobs", "return_token_ids", "return_tokens")


@dataclass(slots=True)
class PartialReply:
    """What the servers have sent of one choice, before any repair."""

    reasoning: list[str] = field(default_factory=list)
    text: list[str] = field(default_factory=list)
    prompt_ids: Sequence[int] = ()
    ids: list[int] = field(default_factory=list)
    """Of the reply's tokens, if the server tells them."""
    ids_heard: int = 0
    """How many had come with the latest text or reasoning. The rest have shown as nothing yet."""
    continuation: "Continuation | None" = None
    """What the latest server was asked, unless it is the first."""
    ids_confirmed: bool = False
    """That server has told the ids of its prompt, and they are those that were meant."""


class Continuation(NamedTuple):
    """How to get the rest of a reply."""

    request: Generation
    tokens: int
    """Of the reply, which are now the end of the prompt."""
    missed: str = ""
    """What those tokens say beyond what was received."""
    repeated: str = ""
    """Whitespace that was received and is not in the prompt, so that the model will write it again."""
    prompt_ids: Sequence[int] = ()
    """If there are any, it is exact only if the server takes these for its prompt."""


class Prompt(NamedTuple):
    """As the model reads it."""

    text: str
    tokens: int


class Replica(OpenAI):
    """An inference server, of which a model may have several."""

    self_hosted = True
    continues_last_turn: ClassVar[bool] = False
    """It goes on from an assistant's message at the end of a chat without being told to."""
    completion_limit: ClassVar[int | None] = None
    """Its `max_tokens` for a completion that names none."""

    def can_continue(self, request: Generation) -> bool:
        """A grammar would start again from its beginning."""
        if request.choices > 1 or request.wants_json or grammar_of(request.body):
            return False
        if isinstance(request, ChatRequest) and request.tool_mode == "required":
            return False
        return not any(request.body.get(name) for name in _WOULD_RESTART + _WOULD_SHOW_ANOTHER_PROMPT)

    def followed(self, request: Generation) -> Generation:
        """The request, also asking for whatever a continuation will need."""
        return request

    def note(self, extra: Extra, said: PartialReply) -> None:
        """Moves what `followed` asked for from `extra` to `said`."""

    async def continuation(
        self, request: Generation, said: PartialReply, blocks: Sequence[Thinking]
    ) -> Continuation | None:
        """None if there is no exact one. `blocks` are the ways in which the model marks reasoning."""
        reasoning, text = "".join(said.reasoning), "".join(said.text)
        last = text or reasoning
        # Templates trim a message, and a space belongs to the token that follows it.
        repeated = last[len(last.rstrip()) :]
        if (first := await self._prompt(request)) is None:
            return None
        for opening, written in _as_written(first.text, reasoning, text, blocks):
            written = written.removesuffix(repeated)
            longer = self._lengthened(request, opening + written, said)
            if longer is None:
                return None
            second = await self._prompt(longer)
            if second and _squeezed(second.text) == _squeezed(first.text + written):
                tokens = max(second.tokens - first.tokens, 0)
                return Continuation(self._with_less_output(longer, tokens), tokens, repeated=repeated)
        return None

    def tokens_left(self, request: Generation, used: int) -> int | None:
        limit = request.max_tokens
        if isinstance(request, CompletionRequest) and "max_tokens" not in request.body:
            limit = limit or self.completion_limit
        return limit - used if limit and limit > 0 else None

    @abstractmethod
    async def _prompt(self, request: Generation) -> Prompt | None:
        """None if the server does not tell."""

    def _lengthened(self, request: Generation, written: str, said: PartialReply) -> Generation | None:
        """The request with the reply's start as the end of its prompt."""
        if isinstance(request, CompletionRequest):
            prompt = request.prompts[0]
            return request.changed(prompt=prompt + written) if isinstance(prompt, str) else None
        assert isinstance(request, ChatRequest)
        turn, earlier = self._open_turn(written, said), request.messages
        was_open = self.continues_last_turn or request.body.get("continue_final_message")
        if was_open and earlier[-1]["role"] == "assistant":
            *earlier, begun = earlier
            if not isinstance(begun.get("content"), str):
                return None
            turn = begun | turn | {"content": begun["content"] + turn["content"]}
        return request.changed(messages=[*earlier, turn], continue_final_message=True, add_generation_prompt=False)

    def _open_turn(self, written: str, said: PartialReply) -> Json:
        return {"role": "assistant", "content": written}

    def _with_less_output(self, request: Generation, used: int) -> Generation:
        limits = {}
        if (left := self.tokens_left(request, used)) is not None:
            names = [name for name in _OUTPUT_LIMITS if request.body.get(name)] or ["max_tokens"]
            limits = dict.fromkeys(names, max(left, 1))
        if request.min_tokens:
            limits["min_tokens"] = max(request.min_tokens - used, 0)
        return request.changed(**limits)

    def _as_sent(self, request: Generation) -> Json:
        return self.encode(request, Repairs({})).body

    async def _ask(self, route: str, body: Json) -> Json:
        """Empty if the server has no such route. A server that has just taken over a replica's work may be slow."""
        answer = await self.client.look_up(self.root + route, body, _PATIENCE)
        if answer is None:
            cause = f"did not answer on {route}"
            raise GatewayError(502, f"The backend {cause}.", code="backend_unreachable", cause=cause, retryable=True)
        return as_object(answer) or {}

    async def _metrics(self) -> "Metrics":
        return Metrics(await self.client.look_up(f"{self.root}/metrics") or b"")


class Metrics:
    """A page in Prometheus's text format. It is long, and only a few of its lines are parsed."""

    def __init__(self, page: bytes) -> None:
        self._page = b"\n" + page

    def samples(self, name: str) -> list[float]:
        """One for each set of labels."""
        pattern = rb"\n%b(?:\{.*\})? (\d{1,18}(?:\.\d+)?(?:e[+-]?\d\d?)?)(?!\S)" % re.escape(name.encode())
        return [float(value) for value in re.findall(pattern, self._page)]

    def total(self, name: str) -> int:
        return int(sum(self.samples(name)))


def _as_written(prompt: str, reasoning: str, text: str, blocks: Sequence[Thinking]) -> list[tuple[str, str]]:
    """What the model may have written, each with the opener that the template had put before it."""
    opened = next((block for block in blocks if prompt.rstrip().endswith(block.opener)), None)
    opening = prompt[prompt.rfind(opened.opener) :] if opened else ""
    if not reasoning:
        return [(opening, text)]
    ways = []
    for block in [opened] if opened else blocks:
        opener = "" if opened else block.opener
        answer = block.closers[0] + text if text else ""
        ways.append((opening, opener + reasoning + answer))
    return ways


def _squeezed(text: str) -> str:
    """Servers' parsers do not pass on the whitespace round their markers."""
    return "".join(text.split())
