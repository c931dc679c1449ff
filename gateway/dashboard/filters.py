"""Which requests a query asks for. Every count on the page links to a query that lists what it counted."""

from collections.abc import Mapping

from gateway.history.summaries import LONGEST, REPLY_REPAIRS, RequestSummary


def matches(request: RequestSummary, query: Mapping[str, str]) -> bool:
    """An empty `model`, `key` or `user` asks for the requests that had none."""
    names = {"model": request.counted_as, "key": request.key or "", "user": request.user or ""}
    if any(query.get(field, name) != name for field, name in names.items()):
        return False
    if query.get("show") == "errors" and not request.troubled:
        return False
    if "used" in query and not request.is_usage:
        return False
    if not _has_words(request, query.get("q", "")[:LONGEST]):
        return False
    if query.get("repair") or query.get("show") == "repaired":
        return _has_repair(request, query)
    return _tried_backend(request, query)


def _tried_backend(request: RequestSummary, query: Mapping[str, str]) -> bool:
    """A `replica` is an address, or the model of a backend that starts a process for each."""
    if "backend" not in query:
        return True
    attempts = [attempt for attempt in request.attempts if attempt.backend == query["backend"]]
    if "replica" in query:
        attempts = [attempt for attempt in attempts if query["replica"] == (attempt.replica or attempt.model)]
    return bool(attempts)


def _has_repair(request: RequestSummary, query: Mapping[str, str]) -> bool:
    """Here `backend` is the one that the repair is counted under, and not any that was tried."""
    names = [name for name, mode in request.repairs if mode == query.get("mode", "on")]
    if query.get("repair"):
        names = [name for name in names if name == query["repair"]]
    if query.get("of") == "reply":
        names = [name for name in names if name in REPLY_REPAIRS]
    if "backend" in query:
        names = [name for name in names if request.backend_behind(name) == query["backend"]]
    return bool(names)


def _has_words(request: RequestSummary, words: str) -> bool:
    """Each word must occur somewhere."""
    if not words:
        return True
    texts = [request.id, request.trace_id, request.path, request.model, request.key, request.user, request.error]
    texts.append(str(request.status))
    texts += [name for name, _ in request.repairs]
    for attempt in request.attempts:
        texts += [attempt.backend, attempt.replica, attempt.error]
    text = " ".join(filter(None, texts)).lower()
    return all(word in text for word in words.lower().split())
