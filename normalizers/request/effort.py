"""`reasoning_effort`, for a deployment that refuses some of its levels."""

from collections.abc import Collection

from normalizers.needs import Needs, Quirk, values_of
from normalizers.repairs import Repair, Repairs
from normalizers.request.admit import AnyRequest

LEVELS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_REFUSED = "refused_efforts"


def refused(levels: Collection[str]) -> Quirk:
    """The need to do without these levels."""
    return Quirk(_REFUSED, " ".join(level for level in LEVELS if level in levels))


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
    if not repairs.fire(Repair.VALUE_ADJUSTED):
        return request
    nearest = min(left, key=lambda level: abs(LEVELS.index(level) - LEVELS.index(effort)))
    return request.changed(reasoning_effort=nearest)
