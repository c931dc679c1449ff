"""A request in the fields that vLLM reads. It ignores those that it does not know, and only logs that."""

from adapters.vllm import best_of
from normalizers.repairs import Repair, Repairs
from normalizers.request.admit import AnyRequest
from normalizers.request.kinds import ChatRequest, Generation
from normalizers.request.plan import reasoning_under, respelled

_GUIDED = {
    "guided_json": "json",
    "guided_regex": "regex",
    "guided_choice": "choice",
    "guided_grammar": "grammar",
    "structural_tag": "structural_tag",
}
_BEYOND_ANY_WINDOW = 2**31 - 1


def fit(request: Generation, repairs: Repairs) -> Generation:
    request = respelled(request, {"repeat_penalty": "repetition_penalty"}, repairs)
    request = _with_structured_outputs(request, repairs)
    request = best_of.widened(request, repairs)
    if (request.body.get("max_tokens") or 0) < 0 and repairs.fire(Repair.OUTPUT_LIMIT):
        # It has no word for no limit, and left out, a completion's is 16. The refusal of this one names the window.
        request = request.changed(max_tokens=_BEYOND_ANY_WINDOW)
    if request.stops_withheld and request.stream:
        request = with_running_usage(request)  # weir will hang up at the stop string, before the final count.
    return _fit_chat(request, repairs) if isinstance(request, ChatRequest) else request


def with_running_usage(request: AnyRequest) -> AnyRequest:
    options = request.body.get("stream_options") or {}
    return request.changed(stream_options=options | {"include_usage": True, "continuous_usage_stats": True})


def _fit_chat(request: ChatRequest, repairs: Repairs) -> ChatRequest:
    if request.tools_in_prompt or request.bypasses_parser:  # Several families' markers are special tokens.
        request = request.with_defaults(skip_special_tokens=False)
    body = request.body
    if body.get("continue_final_message") and "add_generation_prompt" not in body and repairs.fire(Repair.PREFILL):
        request = request.changed(add_generation_prompt=False)
    return reasoning_under("reasoning", request, repairs)


def _with_structured_outputs(request: Generation, repairs: Repairs) -> Generation:
    """Older versions read only the `guided_` fields, and newer ones only `structured_outputs`, so both are sent."""
    body = request.body
    if _GUIDED.keys().isdisjoint(body) or body.get("structured_outputs"):
        return request
    constraint = {new: body[old] for old, new in _GUIDED.items() if body.get(old) is not None}
    if not constraint or not repairs.fire(Repair.FIELD_RENAMED):
        return request
    if body.get("guided_whitespace_pattern") is not None:
        constraint["whitespace_pattern"] = body["guided_whitespace_pattern"]
    return request.changed(structured_outputs=constraint)
