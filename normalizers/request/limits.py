"""Numbers that a server has refused to go beyond: the output limit, and the count of stop strings."""

from normalizers.needs import Need, Needs, Quirk, values_of
from normalizers.repairs import Repair, Repairs
from normalizers.request.kinds import Generation

_OUTPUT = "most_output_tokens"
_STOPS = "most_stops"


def output_of_at_most(tokens: int) -> Quirk:
    """It depends on the prompt's length."""
    return Quirk(_OUTPUT, str(tokens), once=True)


def stops_of_at_most(count: int) -> Quirk:
    return Quirk(_STOPS, str(count))


def most_stops(needs: Needs) -> int | None:
    return _least(_STOPS, needs)


def fit_output(request: Generation, needs: Needs, repairs: Repairs) -> Generation:
    if Need.NO_OUTPUT_LIMIT in needs and request.max_tokens and repairs.fire(Repair.OUTPUT_LIMIT):
        return request.changed("max_completion_tokens", max_tokens=None)
    most = _least(_OUTPUT, needs)
    if most is not None and repairs.fire(Repair.OUTPUT_LIMIT):
        return request.changed("max_completion_tokens", max_tokens=most)
    return request


def _least(name: str, needs: Needs) -> int | None:
    return min((int(value) for value in values_of(name, needs) if value.isdecimal()), default=None)
