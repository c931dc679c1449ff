"""What a deployment may need of a request.

A need comes from the model's profile, the server's report, the config, or an error that names its own cure.
"""

from dataclasses import dataclass, field
from enum import StrEnum, auto
from functools import lru_cache
from typing import NamedTuple


class Need(StrEnum):
    """A need that has no value, and that the rules in `normalizers/request/` meet."""

    TOOLS_IN_PROMPT = auto()  # The server cannot take `tools`, or its template ignores them.
    FORCE_BY_SCHEMA = auto()  # It does not enforce `tool_choice`.
    NO_NAMED_CHOICE = auto()  # It enforces `required`, but not a name.
    BYPASS_PARSER = auto()  # Its template knows tools, but its parser of calls is missing or spoils them.
    FORMAT_BLOCKS_CALLS = auto()  # The grammar of a `response_format` admits no call.
    NO_JSON_SCHEMA = auto()  # It lacks that type of `response_format`.
    NO_JSON_OBJECT = auto()
    JSON_IN_PROMPT = auto()  # For `json_object`, some message must have the word.
    NO_DEVELOPER_ROLE = auto()
    NO_SYSTEM_ROLE = auto()
    SYSTEM_FIRST = auto()  # At most one system message, at the start.
    ALTERNATING_ROLES = auto()
    SHORT_CALL_IDS = auto()  # Nine letters or digits.
    NUMBERED_CALL_IDS = auto()  # `functions.NAME:N`.
    SINGLE_CALLS = auto()  # One call in each assistant turn of the history.
    NO_PAST_REASONING = auto()
    PAST_REASONING = auto()  # Every assistant turn with calls has the field.
    ALL_PAST_REASONING = auto()  # So has every other assistant turn.
    NO_EMPTY_TURNS = auto()
    NO_NULLS = auto()  # No field of a message is null.
    NO_PREFILL = auto()  # The last turn is not the assistant's.
    WHOLE_CHARACTERS = auto()  # No text has half of a surrogate pair.
    OMITS_STOP = auto()  # It cannot be told to leave the matched stop string in the text.
    MAX_TOKENS = auto()  # The output limit goes by this name only.
    MAX_COMPLETION_TOKENS = auto()
    NO_OUTPUT_LIMIT = auto()  # The prompt fits the context, but not with the limit added. True of one request only.


class Without(NamedTuple):
    """The need to leave one field out."""

    field: str


@dataclass(frozen=True, slots=True)
class Quirk:
    """A need that carries a value, or that only one adapter knows.

    Whoever defines a quirk's name acts on it: a rule in `normalizers/request/`, or an adapter that finds it in
    `Request.needs`. Recordings store the name and the value.
    """

    name: str
    value: str = ""
    once: bool = field(default=False, compare=False)
    """It is true of one request only, and so is never remembered."""


AnyNeed = Need | Without | Quirk
Needs = frozenset[AnyNeed]


@lru_cache(maxsize=1024)  # Every request asks several times.
def values_of(name: str, needs: Needs) -> frozenset[str]:
    """The values of the quirks of that name."""
    return frozenset(need.value for need in needs if isinstance(need, Quirk) and need.name == name)


def lasting(needs: Needs) -> Needs:
    """Those that will be true of other requests too."""
    passing = {need for need in needs if isinstance(need, Quirk) and need.once}
    return needs - passing - {Need.NO_OUTPUT_LIMIT}


# Fields whose loss cannot change the answer, because they are bookkeeping or because weir enforces them itself.
DISPENSABLE = frozenset(
    {
        "include_reasoning",
        "metadata",
        "parallel_tool_calls",
        "prompt_cache_key",
        "prompt_cache_retention",
        "safety_identifier",
        "service_tier",
        "stop",
        "store",
        "stream_options",
        "user",
    }
)
