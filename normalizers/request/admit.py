"""The rules that hold whatever the backend. What passes here is well formed and within the limits."""

from dataclasses import dataclass
from typing import Any, TypeVar

from normalizers.codec import Json, dumps
from normalizers.errors import GatewayError, invalid, near_miss, quoted
from normalizers.repairs import Repair, Repairs
from normalizers.request import shapes, spellings
from normalizers.request.kinds import ChatRequest, Generation, Request, tool_name

AnyRequest = TypeVar("AnyRequest", bound=Request)

_BOOLEANS = frozenset(
    {
        "add_generation_prompt",
        "add_special_tokens",
        "continue_final_message",
        "echo",
        "enable_thinking",
        "ignore_eos",
        "include_reasoning",
        "include_stop_str_in_output",
        "include_usage",
        "logprobs",
        "parallel_tool_calls",
        "skip_special_tokens",
        "store",
        "stream",
        "thinking",
        "use_beam_search",
    }
)
_OPTION_GROUPS = ("stream_options", "chat_template_kwargs")


@dataclass(frozen=True)
class Bounds:
    """The stated limits on what one request may ask for."""

    choices: int = 128
    stops: int = 64
    stop_length: int = 1024


def admit(request: AnyRequest, bounds: Bounds, repairs: Repairs) -> AnyRequest:
    request = type(request)({name: _typed(name, value, repairs) for name, value in request.body.items()})
    request = _well_formed(request, repairs)
    if not isinstance(request, Generation):
        return request
    _check_choices(request, bounds)
    stops = request.stops
    if isinstance(request, ChatRequest) and request.tools:
        _check_tool_choice(request)
    if request.body.get("stop") is not None:
        _check_stops(stops, bounds)
        if request.body["stop"] != stops and repairs.fire(Repair.BARE_STOP):
            request = request.changed(stop=stops)
    idle = _idle_fields(request.body)
    if idle and repairs.fire(Repair.IDLE_FIELD):
        request = request.changed(*idle)
    return request


def settle_search(request: Generation, simulate_stream: bool, repairs: Repairs) -> Generation:
    """The request to send in place of one that searches among continuations. It may no longer ask for a stream."""
    field = request.search_field
    if not field:
        return request
    if request.stream:
        if not (simulate_stream and repairs.fire(Repair.SIMULATED_STREAM)):
            raise invalid(
                field,
                f"`{field}` cannot be used with `stream`: the best continuation is only known at the end. Send"
                " `stream: false`, or set `simulate_stream: true` for this model in weir's config.",
                "unsupported_value",
            )
        request = request.changed("stream_options", stream=False)
    if field == "best_of" and request.body.get("temperature") == 0 and repairs.fire(Repair.GREEDY_BEST_OF):
        return request.changed("best_of")
    return request


def _well_formed(request: AnyRequest, repairs: Repairs) -> AnyRequest:
    try:
        shapes.check(request)
    except GatewayError:
        body = spellings.standard(request.body)
        if dumps(body) == dumps(request.body) or not repairs.fire(Repair.SPELLING):  # To Python, 1 is True.
            raise
        request = type(request)(body)
        shapes.check(request)
    return request


def _typed(name: str, value: Any, repairs: Repairs) -> Any:
    is_boolean = type(value) is str and name in _BOOLEANS and value.lower() in ("true", "false")
    if is_boolean and repairs.fire(Repair.STRING_BOOLEAN):
        return value.lower() == "true"
    if type(value) is float and name in spellings.INTEGERS and value.is_integer():
        return int(value)  # To JSON, 2.0 is 2.
    if type(value) is dict and name in _OPTION_GROUPS:
        return {key: _typed(key, item, repairs) for key, item in value.items()}
    return value


def _check_choices(request: Generation, bounds: Bounds) -> None:
    for name in ("n", "best_of"):
        if (request.body.get(name) or 1) > bounds.choices:
            raise invalid(name, f"`{name}` must be at most {bounds.choices} (`limits.n` in weir's config).")
    if request.choices > bounds.choices * 16:
        raise invalid(
            "prompt", f"`prompt` and `n` ask for more than {bounds.choices * 16} choices (16 times `limits.n`)."
        )


def _check_stops(stops: list[str], bounds: Bounds) -> None:
    if len(stops) > bounds.stops:
        raise invalid("stop", f"`stop` may have at most {bounds.stops} strings (`limits.stops` in weir's config).")
    if any(len(stop) > bounds.stop_length for stop in stops):
        limit = f"{bounds.stop_length} characters (`limits.stop_length` in weir's config)"
        raise invalid("stop", f"A string in `stop` may have at most {limit}.")


def _check_tool_choice(request: ChatRequest) -> None:
    chosen = request.chosen_names
    if chosen is None:
        return
    offered = dict.fromkeys(map(tool_name, request.tools))
    for name in chosen:
        if name not in offered:
            message = f"`tool_choice` names {quoted(name)}, which is not among `tools`.{near_miss(name, list(offered))}"
            raise invalid("tool_choice", message)


def _idle_fields(body: Json) -> list[str]:
    """Fields that mean nothing without another, and that servers refuse."""
    idle = []
    if not body.get("stream"):
        idle.append("stream_options")
    if not body.get("tools"):
        idle += ["tools", "tool_choice", "parallel_tool_calls"]
    return [name for name in idle if name in body]
