"""The sampling that a model's makers recommend in `generation_config.json`. A request's own values come first."""

import logging
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from local_engine.errors import SetupError
from local_engine.model.files import read_json

RANGES = {
    "temperature": (0, 100),
    "top_p": (0, 1),
    "top_k": (-1, math.inf),
    "min_p": (0, 1),
    "presence_penalty": (-2, 2),
    "frequency_penalty": (-2, 2),
    "repetition_penalty": (0.01, 100),
    "max_new_tokens": (1, math.inf),
}
# Settings that the engine lacks, each with the value at which it does nothing.
UNSUPPORTED = {
    "typical_p": 1,
    "num_beams": 1,
    "epsilon_cutoff": 0,
    "eta_cutoff": 0,
    "no_repeat_ngram_size": 0,
    "min_length": 0,
    "min_new_tokens": 0,
    "bad_words_ids": None,
    "begin_suppress_tokens": None,
    "sequence_bias": None,
}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class GenerationDefaults:
    """What a request gets for each field that it leaves out."""

    temperature: float = 1
    top_p: float = 1
    top_k: int = 0
    min_p: float = 0
    presence_penalty: float = 0
    frequency_penalty: float = 0
    repetition_penalty: float = 1
    max_new_tokens: int | None = None
    suppress_tokens: tuple[int, ...] = ()
    stop_strings: tuple[str, ...] = ()

    @classmethod
    def read(cls, folder: Path, vocabulary: int) -> Self:
        raw = read_json(folder / "generation_config.json", optional=True)
        given = {name: value for name, value in raw.items() if value is not None}
        values = {name: _number(name, given[name]) for name in RANGES if name in given}
        if given.get("do_sample") is False:
            values["temperature"] = 0
        suppressed = _items("suppress_tokens", given, int)
        if lacking := [name for name, neutral in UNSUPPORTED.items() if given.get(name) not in (None, neutral, [])]:
            log.warning("The engine does not follow %s in generation_config.json.", ", ".join(lacking))
        return cls(
            **values,
            suppress_tokens=tuple(token for token in suppressed if 0 <= token < vocabulary),
            stop_strings=tuple(_items("stop_strings", given, str)),
        )


def _number(name: str, value: Any) -> Any:
    low, high = RANGES[name]
    kinds = (int,) if name in ("top_k", "max_new_tokens") else (int, float)
    if type(value) not in kinds or not low <= value <= high:
        raise _bad(name)
    return value


def _items(name: str, given: dict[str, Any], kind: type) -> list[Any]:
    value = given.get(name, [])
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, kind) for item in items):
        raise _bad(name)
    return items


def _bad(name: str) -> SetupError:
    return SetupError(f"The model's generation_config.json has a bad value for {name}: correct it.")
