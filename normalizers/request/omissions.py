"""Fields that a deployment has refused, and for which requests they are left out."""

from functools import lru_cache

from normalizers.needs import Needs, Quirk, Without, values_of
from normalizers.repairs import Repair, Repairs
from normalizers.request.admit import AnyRequest
from normalizers.request.effort import level_of
from normalizers.request.kinds import Request

_REFUSED_VALUE = "refused_value"
_REFUSED_AT = "refused_at_effort_"


def for_this_request(field: str) -> Quirk:
    """Only its value was refused, and another client's may be taken."""
    return Quirk(_REFUSED_VALUE, field, once=True)


def at_this_effort(field: str, request: Request) -> Quirk:
    """A model may take a field while it does not reason, and refuse it while it does."""
    return Quirk(_REFUSED_AT + level_of(request), field)


def fit(request: AnyRequest, needs: Needs, repairs: Repairs) -> AnyRequest:
    request = _without(_always_refused(needs), request, repairs)  # The effort may be among them.
    return _without(values_of(_REFUSED_AT + level_of(request), needs), request, repairs)


@lru_cache(maxsize=256)
def _always_refused(needs: Needs) -> frozenset[str]:
    return values_of(_REFUSED_VALUE, needs).union(need.field for need in needs if isinstance(need, Without))


def _without(fields: frozenset[str], request: AnyRequest, repairs: Repairs) -> AnyRequest:
    if not fields.isdisjoint(request.body) and repairs.fire(Repair.FIELD_DROPPED):
        return request.changed(*fields)
    return request
