"""Rearranges a user turn whose parts a model behind Converse refuses to take side by side."""

from adapters.bedrock.models import Converse
from adapters.translation.conversation import NO_MESSAGE, CachePoint, Part, Result, Turn
from adapters.translation.media import Media
from normalizers.repairs import Repair, Repairs

_MOVED = "(The attachment follows.)"


def arranged(turn: Turn, model: Converse, repairs: Repairs) -> list[Turn]:
    """What a turn becomes depends on no other, so a growing conversation keeps its prefix."""
    if turn.role != "user":
        return [turn]
    parts = _media_out_of_results(turn.parts, model)
    if parts != turn.parts and not repairs.fire(Repair.HISTORY_CONTENT):
        parts = turn.parts
    results, rest = _split_after_results(parts)
    clashes = any(_kind(part) not in model.beside_results for part in rest if not isinstance(part, CachePoint))
    if results and clashes and repairs.fire(Repair.ROLE_ORDER):
        return [Turn("user", results), Turn("assistant", [NO_MESSAGE]), Turn("user", _cacheable(rest, repairs))]
    return [Turn("user", results + _cacheable(rest, repairs))]


def _kind(part: Part) -> str:
    if not isinstance(part, Media):
        return "text"
    return "image" if part.mime.startswith("image/") else "document"


def _split_after_results(parts: list[Part]) -> tuple[list[Part], list[Part]]:
    """The results with their cache points, and the rest."""
    end = next((at for at, part in enumerate(parts) if not isinstance(part, Result | CachePoint)), len(parts))
    return parts[:end], parts[end:]


def _media_out_of_results(parts: list[Part], model: Converse) -> list[Part]:
    results, rest = _split_after_results(parts)
    allowed = ("text", *model.in_results)
    moved: list[Part] = []
    for at, result in enumerate(results):
        if not isinstance(result, Result):
            continue
        if refused := [part for part in result.parts if _kind(part) not in allowed]:
            kept = [part for part in result.parts if _kind(part) in allowed]
            results[at] = Result(result.call, kept or [_MOVED])
            moved += [f"From the result of {result.call.name}:", *refused]
    return results + moved + rest


def _bars_cache_point(part: Part) -> bool:
    return isinstance(part, Media) and _kind(part) == "document" and part.mime != "application/pdf"


def _cacheable(parts: list[Part], repairs: Repairs) -> list[Part]:
    """A cache point may not follow a document other than a PDF, so such documents go before the text."""
    done: list[Part] = []
    pending: list[Part] = []
    for part in parts:
        if not isinstance(part, CachePoint):
            pending.append(part)
            continue
        if pending and _bars_cache_point(pending[-1]) and repairs.fire(Repair.HISTORY_CONTENT):
            documents = [each for each in pending if _bars_cache_point(each)]
            others = [each for each in pending if not _bars_cache_point(each)]
            pending = documents + (others or [NO_MESSAGE])
        done += [*pending, part]
        pending = []
    return done + pending
