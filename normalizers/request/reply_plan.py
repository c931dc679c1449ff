"""What one attempt arms."""

from dataclasses import dataclass, field
from typing import Literal

from normalizers.dialects.grammar import Tools
from normalizers.dialects.schemas import Schema
from normalizers.profiles.profile import Profile, Thinking
from normalizers.request.constraints import has_json_grammar, schema_of
from normalizers.request.kinds import ChatRequest, Generation

EndTokenRule = Literal["cut", "cut_after", "strip", "keep"]
"""What an end-of-turn token in the text does. The client may have asked to go on past it, or to see it."""


@dataclass(slots=True)
class ReplyPlan:
    """How the stages are to read the reply to one attempt."""

    request: Generation
    """As the client meant it, before it was fitted to the deployment."""
    profile: Profile
    tools: Tools = field(default_factory=dict)
    wants_json: bool = False
    """The backend was asked for JSON: by the client, or by weir, to force a call."""
    opened: Thinking | None = None
    """The reasoning block inside which the reply begins."""
    foreign_tokens: tuple[str, ...] = ()
    server_stops: bool = True
    """The backend was given the client's stop strings."""
    seals_in_place: bool = False
    streams_calls: bool = False
    """A call in the text begins before it has parsed."""
    format_withheld: bool = False
    """The client's `response_format` was only asked for in words."""
    hides_logprobs: bool = False
    """Only weir asked for them, to see which token ids belong to the text that it cuts away."""

    @property
    def chat(self) -> bool:
        return isinstance(self.request, ChatRequest)

    @property
    def callable_tools(self) -> Tools:
        """Those of `tools` that `tool_choice` allows."""
        if not self.tools or not isinstance(self.request, ChatRequest) or self.request.tool_mode == "none":
            return {}
        names = self.request.chosen_names
        return self.tools if names is None else {name: self.tools[name] for name in names if name in self.tools}

    def allows(self, name: str) -> bool:
        """Whether `tool_choice` allows a call that the server parsed. Its tool need not be one that was offered."""
        if not isinstance(self.request, ChatRequest):
            return True
        names = self.request.chosen_names
        return self.request.tool_mode != "none" and (names is None or name in names)

    @property
    def demands_call(self) -> bool:
        """A vendor's built-in tool satisfies `tool_choice` out of sight, so only functions can be checked."""
        request = self.request
        if not isinstance(request, ChatRequest) or request.tool_mode != "required":
            return False
        return {tool["type"] for tool in request.chosen_tools} == {"function"}

    @property
    def answers_in_json(self) -> bool:
        """The client asked for JSON, by a format or by a grammar."""
        return self.request.wants_json or has_json_grammar(self.request.body)

    @property
    def expects_json(self) -> bool:
        return self.wants_json or self.answers_in_json

    @property
    def answer_openers(self) -> str:
        """The brackets with which the JSON answer may begin. Empty if none was asked for, or only a scalar."""
        if not self.answers_in_json or self.demands_call:
            return ""
        schema = schema_of(self.request.body)
        types = Schema.of(schema).types if schema else {"object"}
        return "{" * ("object" in types or not types) + "[" * ("array" in types or not types)

    @property
    def may_run_on(self) -> bool:
        """The client wants more tokens than the model may have to say."""
        return self.request.body.get("ignore_eos") is True or self.request.min_tokens > 0

    @property
    def end_token_rule(self) -> EndTokenRule:
        body = self.request.body
        shown = body.get("skip_special_tokens") is False
        if body.get("ignore_eos") is True:
            return "keep" if shown else "strip"
        return "cut_after" if shown and body.get("include_stop_str_in_output") else "cut"

    @property
    def echoes(self) -> bool:
        return bool(self.request.body.get("echo"))
