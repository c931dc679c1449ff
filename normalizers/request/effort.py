"""`reasoning_effort`, for a deployment that refuses some of its levels."""

from collections.abc import Collection, Sequence

from normalizers.needs import Needs, Quirk, values_of
from normalizers.repairs import Repair, Repairs
from normalizers.request.admit import AnyRequest
from normalizers.request.kinds import Request

LEVELS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_REFUSED = "refused_efforts"


def refused(levels: Collection[str], once: bool = False) -> Quirk:
    """The need to do without these levels."""
    return Quirk(_REFUSED, " ".join(level for level in LEVELS if level in levels), once)


def level_of(request: Request) -> str:
    """A model may take at one level what it refuses at another, so such a refusal is remembered under this."""
    level = request.body.get("reasoning_effort")
    return level if level in LEVELS else "default"


def fit(request: AnyRequest, needs: Needs, repairs: Repairs) -> AnyRequest:
    """A refused level becomes the nearest other, or the lower of two. It never becomes `none`."""
    effort = request.body.get("reasoning_effort")
    if effort not in LEVELS:
        return request
    barred = " ".join(values_of(_REFUSED, needs)).split()
    if effort not in barred:
        return request
    left = [level for level in LEVELS[1:] if level not in barred]
    if not left:
        return request.changed("reasoning_effort") if repairs.fire(Repair.FIELD_DROPPED) else request
    return request.changed(reasoning_effort=nearest(effort, left, repairs))


def nearest(effort: str, levels: Sequence[str], repairs: Repairs) -> str:
    """Of two that are as near, the earlier."""
    if effort in levels or not repairs.fire(Repair.VALUE_ADJUSTED):
        return effort
    return min(levels, key=lambda level: abs(LEVELS.index(level) - LEVELS.index(effort)))
