"""The requests. Each wraps a body in OpenAI's form, so that fields which weir does not know travel along."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

from msgspec import Struct
from msgspec.structs import replace

from normalizers.codec import Json, show
from normalizers.needs import Needs

SEALS = "weir_seals"
"""A message's field. When an adapter sees it, it is a list of the blocks that this adapter's issuer sealed."""


class Request(Struct, frozen=True):
    """A request of any kind. Changing one makes another."""

    body: Json
    needs: Needs = frozenset()
    """Those of the deployment that it has been fitted to. An adapter finds its own quirks here."""
    operation: ClassVar[str] = ""
    """Its name in telemetry."""

    def changed(self, *without: str, **fields: Any) -> Self:
        body = self.body | fields
        for name in without:
            body.pop(name, None)
        return replace(self, body=body)

    def with_defaults(self, **fields: Any) -> Self:
        return replace(self, body=fields | self.body)

    def fitted_to(self, needs: Needs) -> Self:
        return replace(self, needs=needs)

    @property
    def model(self) -> str:
        return str(self.body["model"])

    def texts(self) -> Iterator[str | list[int]]:
        """All that the model reads, for an estimate of its size."""
        raise NotImplementedError


def _batch(value: Any) -> list[Any]:
    """One prompt or several, as a list of them.

    A prompt is a text, a list of tokens that may have texts in it, or an object with media beside its text.
    """
    is_one = not isinstance(value, list) or int in map(type, value)
    return [value] if is_one else value


def _pieces(prompts: list[Any]) -> Iterator[str | list[int]]:
    for prompt in prompts:
        yield prompt["prompt_string"] if isinstance(prompt, dict) else prompt
        if isinstance(prompt, list) and str in map(type, prompt):
            yield from (piece for piece in prompt if isinstance(piece, str))


def text_of(content: Any) -> str:
    """A message's content, without its images."""
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if part["type"] == "text")
    return content or ""


class Generation(Request, frozen=True):
    """A request for a model's words: a chat or a completion."""

    stops_withheld: bool = False
    """The server has not been given all of the client's stop strings, so weir may end the reply early."""

    @property
    def stream(self) -> bool:
        return self.body.get("stream") is True

    @property
    def wants_usage(self) -> bool:
        return not self.stream or bool((self.body.get("stream_options") or {}).get("include_usage"))

    @property
    def n(self) -> int:
        return self.body.get("n") or 1

    @property
    def choices(self) -> int:
        return self.n

    @property
    def stops(self) -> list[str]:
        if not (stop := self.body.get("stop")):
            return []
        return list(filter(None, [stop] if isinstance(stop, str) else stop))

    @property
    def max_tokens(self) -> int | None:
        """None also for a negative limit, which is some servers' way to set none."""
        limit: int | None = self.body.get("max_completion_tokens") or self.body.get("max_tokens")
        return None if limit is not None and limit < 0 else limit

    @property
    def min_tokens(self) -> int:
        """Neither a stop string nor the end of the turn counts within so many tokens."""
        count = self.body.get("min_tokens")
        return max(count, 0) if type(count) is int else 0

    @property
    def wants_json(self) -> bool:
        return (self.body.get("response_format") or {}).get("type") in ("json_object", "json_schema")

    @property
    def hides_reasoning(self) -> bool:
        """The client has asked the server to send none."""
        body, options = self.body, self.body.get("reasoning")
        excluded = isinstance(options, dict) and options.get("exclude")
        return bool(excluded) or body.get("include_reasoning") is False or body.get("reasoning_format") == "hidden"

    @property
    def can_stream(self) -> bool:
        """Servers refuse a stream with these, or leave out of it what they ask for."""
        return not self.search_field and self.body.get("prompt_logprobs") is None

    @property
    def search_field(self) -> str | None:
        """The field, if any, that asks for the best of several continuations. Those are only known at the end."""
        if self.body.get("use_beam_search"):
            return "use_beam_search"
        return "best_of" if (self.body.get("best_of") or 1) > self.n else None


class ChatRequest(Generation, frozen=True):
    """A conversation to answer."""

    operation = "chat"

    tools_in_prompt: bool = False
    """The server will parse no call, so weir will look for calls in the text."""
    bypasses_parser: bool = False
    """The server is to render the prompt, and to send the model's raw text."""

    @property
    def messages(self) -> list[Json]:
        return self.body["messages"]  # type: ignore[no-any-return]

    @property
    def tools(self) -> list[Json]:
        return self.body.get("tools") or []

    @property
    def functions(self) -> dict[str, Json]:
        """The offered functions' argument schemas, by name."""
        functions = [tool["function"] for tool in self.tools if tool["type"] == "function"]
        return {function["name"]: function.get("parameters") or {} for function in functions}

    @property
    def tool_mode(self) -> str:
        """`none`, `auto` or `required`."""
        choice = self.body.get("tool_choice") or "auto"
        if isinstance(choice, str):
            return choice
        return str(choice["allowed_tools"]["mode"]) if choice["type"] == "allowed_tools" else "required"

    @property
    def chosen_names(self) -> dict[str, None] | None:
        """The tools to which `tool_choice` narrows the offer, if it does, as an ordered set."""
        choice = self.body.get("tool_choice")
        if not isinstance(choice, dict):
            return None
        tools = choice["allowed_tools"]["tools"] if choice["type"] == "allowed_tools" else [choice]
        return dict.fromkeys(map(tool_name, tools))

    @property
    def chosen_tools(self) -> list[Json]:
        """The tools that the model may call."""
        names = self.chosen_names
        if self.tool_mode == "none":
            return []
        return self.tools if names is None else [tool for tool in self.tools if tool_name(tool) in names]

    def past_calls(self) -> Iterator[Json]:
        return (call for message in self.messages for call in message.get("tool_calls") or ())

    def texts(self) -> Iterator[str]:
        yield from (text_of(message.get("content")) for message in self.messages)
        yield from map(show, (*self.tools, *self.past_calls()))


class RelayedRequest(ChatRequest, frozen=True, kw_only=True):
    """For a backend that speaks the client's own API. `original` is sent; the chat only describes it."""

    route: str
    original: Json
    headers: Mapping[str, str]


def tool_name(tool: Json) -> str:
    """Of a tool, a choice or a call. A vendor's built-in tool goes by its type."""
    kind = tool.get("type") or "function"
    details = tool.get(kind)
    return str(details.get("name", kind) if isinstance(details, dict) else kind)


class CompletionRequest(Generation, frozen=True):
    """One or more prompts to continue."""

    operation = "text_completion"

    @property
    def prompts(self) -> list[str | list[int]]:
        """One that comes as embeddings, which some servers take, counts as a prompt that is no text."""
        prompt, embedded = self.body.get("prompt"), self.body.get("prompt_embeds")
        prompts = [] if prompt is None else _batch(prompt)
        return prompts + [[] for _ in _batch(embedded)] if embedded else prompts

    @property
    def choices(self) -> int:
        return self.n * len(self.prompts)

    def texts(self) -> Iterator[str | list[int]]:
        return _pieces(self.prompts)


class EmbeddingRequest(Request, frozen=True):
    """One or more inputs to turn into vectors."""

    operation = "embeddings"

    @property
    def inputs(self) -> list[str | list[int]]:
        """A conversation, which some servers embed, counts as an input that is no text."""
        if self.body.get("input") is None:
            return [[]]
        return _batch(self.body["input"])

    def texts(self) -> Iterator[str | list[int]]:
        if self.body.get("input") is None:
            return (text_of(message.get("content")) for message in self.body["messages"])
        return _pieces(self.inputs)
