"""One attempt's plan: the request that a deployment can take, and how to read what it sends back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from msgspec import structs

from normalizers.needs import Need, Needs
from normalizers.profiles.choice import foreign_tokens
from normalizers.profiles.families import CLOSED
from normalizers.profiles.profile import Profile, Thinking
from normalizers.repairs import Repair, Repairs
from normalizers.request import (
    answer_format,
    bypass,
    constraints,
    effort,
    emulation,
    history,
    limits,
    omissions,
    schemas,
)
from normalizers.request.admit import AnyRequest
from normalizers.request.history import Messages
from normalizers.request.kinds import ChatRequest, CompletionRequest, Generation
from normalizers.request.reply_plan import ReplyPlan

Step = tuple[Repair, Callable[[Messages], Messages]]

_TAUGHT = replace(CLOSED, closed=False)
"""A closed model that weir has taught to write calls as text. Those calls, and nothing else, are read from it."""


@dataclass(frozen=True, slots=True)
class DeploymentTraits:
    """All that is known of a deployment when an attempt begins."""

    profile: Profile
    needs: Needs = frozenset()
    opened: Thinking | None = None
    """The reasoning block that the template opens for this request."""
    has_reasoned: bool = False
    """The server has sent reasoning before, whatever the profile says."""


def plan(request: Generation, traits: DeploymentTraits, repairs: Repairs) -> tuple[Generation, ReplyPlan]:
    """What to send, and how to read the reply."""
    sent, profile, wants_json = request, traits.profile, request.wants_json
    reply_plan = ReplyPlan(request, profile, wants_json=wants_json)
    if isinstance(request, ChatRequest):
        sent = _fit_chat(request, traits, repairs)
        if sent.tools_in_prompt and profile.closed:
            reply_plan.profile = _TAUGHT
        if sent.wants_json:
            reply_plan.wants_json = True
        else:
            reply_plan.format_withheld = wants_json
        if traits.opened and _begins_in_reasoning(request, traits.opened):
            reply_plan.opened = traits.opened
        if request.tools:
            reply_plan.tools = request.functions
    elif isinstance(request, CompletionRequest):
        sent = schemas.fit(request, traits.needs, repairs)
        if isinstance(prompt := request.prompts[0], str):
            reply_plan.foreign_tokens = foreign_tokens(prompt, profile)
    if request.body.get("stop"):
        sent = _fit_stops(sent, traits, reply_plan, repairs)
    if request.stream:
        sent = sent.changed(stream_options=(request.body.get("stream_options") or {}) | {"include_usage": True})
    sent = limits.fit_output(sent, traits.needs, repairs)
    sent = fit_fields(sent, traits.needs, repairs)
    reply_plan.server_stops = bool(sent.body.get("stop"))
    return sent, reply_plan


def fit_fields(request: AnyRequest, needs: Needs, repairs: Repairs) -> AnyRequest:
    request = effort.fit(request, needs, repairs)
    request = omissions.fit(request, needs, repairs)
    if Need.MAX_COMPLETION_TOKENS in needs:
        request = respelled(request, {"max_tokens": "max_completion_tokens"}, repairs)
    elif Need.MAX_TOKENS in needs:
        request = respelled(request, {"max_completion_tokens": "max_tokens"}, repairs)
    if Need.WHOLE_CHARACTERS in needs:
        whole = history.with_whole_characters(request.body)
        if whole != request.body and repairs.fire(Repair.HISTORY_CONTENT):
            request = structs.replace(request, body=whole)
    return request.fitted_to(needs)


def respelled(request: AnyRequest, spellings: dict[str, str], repairs: Repairs) -> AnyRequest:
    for old, new in spellings.items():
        if old not in request.body:
            continue
        value = request.body[old]
        if not repairs.fire(Repair.IDLE_FIELD if value is None else Repair.FIELD_RENAMED):
            continue
        request = request.changed(old)
        if value is not None and request.body.get(new) is None:
            request = request.changed(**{new: value})
    return request


def reasoning_under(name: str, request: ChatRequest, repairs: Repairs) -> ChatRequest:
    step = partial(history.with_reasoning_under, name)
    return _rewrite(request, [(Repair.HISTORY_REASONING, step)], repairs)


def _continues(request: ChatRequest) -> bool:
    return bool(request.body.get("continue_final_message"))


def _begins_in_reasoning(request: ChatRequest, opened: Thinking) -> bool:
    """A server that hides reasoning gives no sign of having split it off.

    A grammar leaves no room for reasoning, unless it has the closer.
    """
    if _continues(request) or request.hides_reasoning:
        return False
    grammar = constraints.grammar_of(request.body)
    return not grammar or any(closer in grammar for closer in opened.closers)


def _fit_stops(request: Generation, traits: DeploymentTraits, reply_plan: ReplyPlan, repairs: Repairs) -> Generation:
    """The server gets those stop strings that it can take. weir enforces them all."""
    stops = [] if _stops_unsafe(request, traits) else request.stops[: limits.most_stops(traits.needs)]
    if stops == request.stops or not repairs.fire(Repair.STOP_WITHHELD):
        return request
    request = request.changed(stop=stops) if stops else request.changed("stop")
    if request.body.get("return_token_ids") and isinstance(request, ChatRequest) and not request.body.get("logprobs"):
        request, reply_plan.hides_logprobs = request.changed(logprobs=True), True
    return structs.replace(request, stops_withheld=True)


def _stops_unsafe(request: Generation, traits: DeploymentTraits) -> bool:
    """A server also looks for stop strings in reasoning, and in a call that it takes for text."""
    if Need.OMITS_STOP in traits.needs and request.body.get("include_stop_str_in_output"):
        return True
    if request.min_tokens:
        return False  # Only the server can count them exactly.
    return isinstance(request, ChatRequest) and (request.tools_in_prompt or _may_think(request, traits))


def _may_think(request: ChatRequest, traits: DeploymentTraits) -> bool:
    switches = request.body.get("chat_template_kwargs") or {}
    off = switches.get("enable_thinking") is False or request.body.get("reasoning_effort") == "none"
    return bool(traits.opened) or ((traits.profile.thinks or traits.has_reasoned) and not off)


def _fit_chat(request: ChatRequest, traits: DeploymentTraits, repairs: Repairs) -> ChatRequest:
    request = _rewrite(request, _history_steps(request, traits), repairs)
    needs = traits.needs
    bypassed = bypass.applies(request, needs) and repairs.fire(Repair.PARSER_BYPASS)
    request = schemas.fit(request, needs, repairs)
    if request.tools or Need.TOOLS_IN_PROMPT in needs:  # That need also concerns the calls in the history.
        if Need.FORMAT_BLOCKS_CALLS in needs or Need.TOOLS_IN_PROMPT in needs:
            request = answer_format.beside_tools(request, needs, repairs)
        request = _fit_tools(request, traits, bypassed, repairs)
    if bypassed:
        request = structs.replace(request, bypasses_parser=True)
    request = answer_format.fit(request, needs, repairs)
    if _continues(request):  # Its last turn is meant as it is, whatever other clients' turns have needed.
        needs -= {Need.NO_PREFILL, Need.NO_EMPTY_TURNS}
    return _rewrite(request, _template_steps(needs), repairs)


def _rewrite(request: ChatRequest, steps: Iterable[Step], repairs: Repairs) -> ChatRequest:
    messages = request.messages
    for repair, step in steps:
        rewritten = step(messages)
        if rewritten != messages and repairs.fire(repair):
            request, messages = request.changed(messages=rewritten), rewritten
    return request


def _history_steps(request: ChatRequest, traits: DeploymentTraits) -> list[Step]:
    steps: list[Step] = [(Repair.HISTORY_PAIRING, history.paired)]
    if not traits.profile.closed:
        steps.append((Repair.HISTORY_ARGUMENTS, history.whole_arguments))
        if not _continues(request):
            steps.append((Repair.PREFILL, history.without_empty_prefill))
    if not traits.profile.closed or Need.NO_DEVELOPER_ROLE in traits.needs:
        steps.append((Repair.DEVELOPER_ROLE, history.without_developer))
    return steps


_TEMPLATE_STEPS: tuple[tuple[Need, Step], ...] = (
    (Need.SINGLE_CALLS, (Repair.HISTORY_SINGLE_CALLS, history.single_calls)),
    (Need.SHORT_CALL_IDS, (Repair.HISTORY_CALL_IDS, history.short_ids)),
    (Need.NUMBERED_CALL_IDS, (Repair.HISTORY_CALL_IDS, history.numbered_ids)),
    (Need.PAST_REASONING, (Repair.HISTORY_REASONING, history.with_reasoning)),
    (Need.ALL_PAST_REASONING, (Repair.HISTORY_REASONING, history.with_reasoning_everywhere)),
    (Need.NO_EMPTY_TURNS, (Repair.HISTORY_CONTENT, history.without_empty_turns)),
    (Need.NO_NULLS, (Repair.HISTORY_CONTENT, history.without_nulls)),
    (Need.NO_PREFILL, (Repair.PREFILL, history.without_prefill)),
    (Need.NO_PAST_REASONING, (Repair.HISTORY_REASONING, history.without_reasoning)),
    (Need.NO_SYSTEM_ROLE, (Repair.SYSTEM_MESSAGE, history.without_system)),
    (Need.SYSTEM_FIRST, (Repair.SYSTEM_MESSAGE, history.system_first)),
    (Need.ALTERNATING_ROLES, (Repair.SYSTEM_MESSAGE, history.system_first)),
    (Need.ALTERNATING_ROLES, (Repair.ROLE_ORDER, history.alternating)),
)


@lru_cache(maxsize=256)
def _template_steps(needs: Needs) -> tuple[Step, ...]:
    return tuple(step for need, step in _TEMPLATE_STEPS if need in needs)


def _tools_by_template(request: ChatRequest, repairs: Repairs) -> ChatRequest:
    """The server's template renders the tools and the history, and weir reads the calls."""
    if request.tool_mode == "auto":
        request = request.changed(tools=request.chosen_tools)
    elif repairs.fire(Repair.FORCED_TOOL):
        request = request.changed(response_format=emulation.call_format(request.chosen_tools))
    return structs.replace(request, tools_in_prompt=True)


def _fit_tools(request: ChatRequest, traits: DeploymentTraits, bypassed: bool, repairs: Repairs) -> ChatRequest:
    needs, required = traits.needs, request.tool_mode == "required"
    if request.chosen_tools and Need.BYPASS_PARSER in needs and Need.TOOLS_IN_PROMPT not in needs:
        if bypassed:
            return _tools_by_template(request, repairs)
        needs |= {Need.TOOLS_IN_PROMPT}
    by_schema = required and (Need.FORCE_BY_SCHEMA in needs or Need.TOOLS_IN_PROMPT in needs)
    if by_schema or (Need.TOOLS_IN_PROMPT in needs and (request.tools or any(request.past_calls()))):
        if not repairs.fire(Repair.TOOL_PROMPT):
            return request
        forced = by_schema and repairs.fire(Repair.FORCED_TOOL)
        prompted = emulation.tools_in_prompt(request, traits.profile, forced)
        if forced:
            return prompted.changed(response_format=emulation.call_format(request.chosen_tools))
        return prompted
    if Need.NO_NAMED_CHOICE in needs and request.chosen_names is not None and repairs.fire(Repair.NAMED_TOOL):
        return request.changed(tools=request.chosen_tools, tool_choice=request.tool_mode)
    return request
