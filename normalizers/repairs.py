"""The names of the repairs, and one request's record of them.

`docs/reference/repairs.md` explains each. Names never change.
"""

from collections.abc import Mapping
from enum import StrEnum, auto
from typing import Literal, Self

Mode = Literal["on", "observe", "off"]


class Repair(StrEnum):
    """A named change to a request or a reply."""

    # To any request.
    CLIENT_PATH = auto()
    STRING_BOOLEAN = auto()
    SPELLING = auto()
    BARE_STOP = auto()
    IDLE_FIELD = auto()
    GREEDY_BEST_OF = auto()
    SIMULATED_STREAM = auto()
    # To a request, for one deployment.
    FIELD_RENAMED = auto()
    FIELD_DROPPED = auto()
    VALUE_ADJUSTED = auto()
    TOOL_SCHEMA = auto()
    FORMAT_SCHEMA = auto()
    BEST_OF = auto()
    BUILTIN_TOOL = auto()
    OUTPUT_LIMIT = auto()
    STOP_WITHHELD = auto()
    JSON_MODE = auto()
    PREFILL = auto()
    TOOL_PROMPT = auto()
    PARSER_BYPASS = auto()
    FORCED_TOOL = auto()
    NAMED_TOOL = auto()
    DEVELOPER_ROLE = auto()
    SYSTEM_MESSAGE = auto()
    ROLE_ORDER = auto()
    HISTORY_ARGUMENTS = auto()
    HISTORY_PAIRING = auto()
    HISTORY_CALL_IDS = auto()
    HISTORY_SINGLE_CALLS = auto()
    HISTORY_REASONING = auto()
    HISTORY_SEALS = auto()
    HISTORY_CONTENT = auto()
    # To a reply's text.
    STOP_STRING = auto()
    STOP_PREFIX = auto()
    END_OF_TURN = auto()
    FOREIGN_TOKEN = auto()
    ROLE_HEADER = auto()
    REASONING_TAGS = auto()
    TEXT_TOOL_CALL = auto()
    JSON_WRAPPING = auto()
    RUNAWAY = auto()
    # To a whole reply.
    EMPTY_REPLY = auto()
    STRICT_SCHEMA = auto()
    # To a reply's structure.
    ROLE = auto()
    CHOICE_INDEX = auto()
    CALL_DELTAS = auto()
    CALL_ID = auto()
    CALL_NAME = auto()
    CALL_ARGUMENTS = auto()
    DUPLICATE_CALL = auto()
    UNWANTED_CALL = auto()
    FINISH_REASON = auto()
    USAGE = auto()
    USAGE_ESTIMATE = auto()
    EMBEDDING_FORMAT = auto()
    RESUME = auto()


class Repairs:
    """Every repair asks here before it acts, so none can go unreported."""

    __slots__ = ("_seen", "modes")

    def __init__(self, modes: Mapping[Repair, Mode]) -> None:
        self.modes = modes
        self._seen: dict[Repair, Mode] = {}

    def fire(self, repair: Repair) -> bool:
        """Notes that the repair's conditions hold, and says whether to carry it out."""
        mode = self._seen[repair] = self.modes.get(repair, "on")
        return mode == "on"

    def mode(self, repair: Repair) -> Mode:
        return self.modes.get(repair, "on")

    def copy(self) -> Self:
        copy = type(self)(self.modes)
        copy._seen = self._seen.copy()
        return copy

    @property
    def fired(self) -> list[tuple[str, Mode]]:
        if not self._seen:  # As for most requests.
            return []
        return [(repair.value, mode) for repair, mode in self._seen.items() if mode != "off"]

    @property
    def made(self) -> list[str]:
        return self._names_in("on")

    @property
    def observed(self) -> list[str]:
        return self._names_in("observe")

    def _names_in(self, wanted: Mode) -> list[str]:
        if not self._seen:
            return []
        return [repair.value for repair, mode in self._seen.items() if mode == wanted]
