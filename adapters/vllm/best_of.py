"""`best_of`, which recent versions ignore: every candidate is asked for, and weir keeps the best."""

from adapters.lookup import dig, list_at
from normalizers.codec import Json, parsed
from normalizers.repairs import Repair, Repairs
from normalizers.request.kinds import ChatRequest, Generation


def _candidates(request: Generation) -> int:
    return max(request.body.get("best_of") or 1, request.n)


def _wants_logprobs(request: Generation) -> bool:
    asked = request.body.get("logprobs")
    return asked is not None and asked is not False


def widened(request: Generation, repairs: Repairs) -> Generation:
    if _candidates(request) == request.n or not repairs.fire(Repair.BEST_OF):
        return request
    if not request.body.get("use_beam_search") and not _wants_logprobs(request):
        request = request.changed(logprobs=True if isinstance(request, ChatRequest) else 0)
    return request.changed(n=_candidates(request))


def chosen(choices: list[Json], request: Generation) -> list[Json]:
    """The `n` best for each prompt. Beams come in order. Samples rank by their log probability per token."""
    width, prompts = _candidates(request), request.choices // request.n
    if width == request.n or len(choices) != width * prompts:
        return choices
    kept: list[Json] = []
    for start in range(0, len(choices), width):
        candidates = choices[start : start + width]
        if not request.body.get("use_beam_search"):
            candidates.sort(key=_mean_logprob, reverse=True)
        kept += candidates[: request.n]
    hidden = {} if _wants_logprobs(request) else {"logprobs": None}
    return [choice | hidden | {"index": index} for index, choice in enumerate(kept)]


def _mean_logprob(choice: Json) -> float:
    of_chat = [dig(parsed(entry), "logprob") for entry in list_at(choice, "logprobs", "content")]
    known = [logprob for logprob in of_chat or list_at(choice, "logprobs", "token_logprobs") if logprob is not None]
    return sum(known) / len(known) if known else float("-inf")
