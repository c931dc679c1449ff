"""Finds all of a config's mistakes in one go, and puts each in a sentence.

A section with an unknown key is not checked any further, and sections are compared only once all are valid. So each
mistake is noted and then mended in a copy, which brings out those that it hid.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from adapters.registry import TYPES
from gateway.config import consistency
from gateway.config.schema import Config
from gateway.config.values import FOREIGN_VARIABLE, Location, hashed

Problem = tuple[Location, str]

_MAPPING, _LIST = "must be a mapping of keys to values.", "must be a list."
_PHRASES = {
    "missing": "is required.",
    "too_short": "must not be empty.",
    "string_too_short": "must not be empty.",
    "too_long": "has too many items.",
    "string_type": "must be text.",
    **dict.fromkeys(("model_type", "dict_type"), _MAPPING),
    **dict.fromkeys(("list_type", "tuple_type", "frozen_set_type"), _LIST),
    **dict.fromkeys(("int_type", "int_parsing"), "must be a whole number."),
    **dict.fromkeys(("float_type", "float_parsing", "finite_number"), "must be a plain number, such as 30 or 0.5."),
    **dict.fromkeys(("bool_type", "bool_parsing"), "must be true or false."),
    **dict.fromkeys(("byte_size", "byte_size_unit"), "must be a size, such as 1048576 or 64MiB."),
}
_OTHER_WORDS = {
    "url": ("api_base", "base_url", "endpoint", "host", "address"),
    "type": ("provider", "custom_llm_provider", "kind"),
    "api_key": ("key", "token", "secret"),
    "secret": ("key", "api_key", "token"),
    "timeouts": ("timeout", "request_timeout", "stream_timeout"),
    "requests_per_minute": ("rpm", "rpm_limit"),
    "tokens_per_minute": ("tpm", "tpm_limit"),
    "concurrency": ("max_parallel_requests", "max_concurrency"),
    "budget": ("max_budget",),
    "expires": ("expiry", "expires_at", "duration"),
    "retries": ("num_retries", "max_retries"),
    "listen": ("port", "host", "bind", "address"),
    "keys": ("master_key", "api_key", "api_keys"),
    "model": ("model_name", "name"),
    "targets": ("fallbacks", "backend", "backends", "model"),
    "balance": ("routing_strategy", "strategy"),
    "breaker_failures": ("allowed_fails",),
    "breaker_cooldown": ("cooldown_time",),
    "headers": ("extra_headers",),
    "drop": ("drop_params", "additional_drop_params"),
    "defaults": ("temperature", "top_p", "top_k", "max_tokens", "reasoning_effort", "extra_body", "params"),
}
"""For each key, what people who know other gateways write. By spelling alone, they would be sent to another key."""
_EXAMPLES = {
    "targets": "[{backend: gpu, model: NAME}]",
    "defaults": "{temperature: 0.6}",
    "timeouts": "{total: 600}",
    "retries": "{count: 2}",
    "budget": "{money: 5, per: month}",
    "keys": "{app: {secret: KEY}}",
    "listen": "127.0.0.1:4000",
}
"""For the keys whose value has another form than under those other words."""
_NAMED = ("backends", "models", "profiles", "keys")
"""The sections whose entries have names, to which the rest of the config may refer."""


def validate(data: Any, folder: str) -> tuple[Config | None, list[Problem]]:
    """The config is only to be used if there are no problems."""
    search = _Search(data, folder)
    config = search.run()
    if config:
        search.problems += [
            problem for problem in consistency.problems(config) if problem[0][:2] not in search.replaced
        ]
    return config, [(search.as_written(location), problem) for location, problem in search.problems]


def foreign_variables(value: Any, location: Location = ()) -> Iterator[Problem]:
    """They are valid as text, but are hardly meant as that."""
    if isinstance(value, str) and value.startswith(FOREIGN_VARIABLE):
        name = value.removeprefix(FOREIGN_VARIABLE)
        yield location, f"is taken as plain text. For an environment variable, write ${{{name}}}."
    elif isinstance(value, dict | list):
        for step, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from foreign_variables(member, (*location, step))


class _Search:
    """One config, while it is mended."""

    def __init__(self, data: Any, folder: str) -> None:
        self._data, self._folder = data, folder
        self._renamed: dict[Location, str] = {}
        """Where a value was put under the key that was probably meant, with the key as it was written."""
        self.replaced: set[Location] = set()
        """The entries that could not be mended, and have a valid stand-in."""
        self.problems: list[Problem] = []

    def run(self) -> Config | None:
        """Returns the mended config, if mending made it valid."""
        config, errors = self._validate()
        while self._mend_words(errors):
            config, errors = self._validate()
        if config:
            return config
        for error in errors:
            self._remove_value(error)
        # What fails after that may only fail for the lack of a value, so it is not reported.
        config, errors = self._validate()
        for error in errors:
            self._replace_section(_location(error))
        return config or self._validate()[0]

    def _validate(self) -> tuple[Config | None, list[ErrorDetails]]:
        try:
            return Config.model_validate(self._data, context=self._folder), []
        except ValidationError as failure:
            return None, failure.errors()

    def _mend_words(self, errors: list[ErrorDetails]) -> bool:
        """Those that keep the rest of a section from being checked. Says whether there were any."""
        before = self._data
        for error in errors:
            location = _location(error)
            if error["type"] == "unknown_key":
                self._mend_keys(location, error["ctx"]["unknown"], error["ctx"]["known"])
            elif location[:1] == ("backends",) and location[2:] == ("type",):
                self._mend_type(error)
        return self._data is not before

    def as_written(self, location: Location) -> Location:
        return tuple(self._renamed.get(location[: at + 1], step) for at, step in enumerate(location))

    def _mend_keys(self, section: Location, unknown: Sequence[str], known: Sequence[str]) -> None:
        known = [*known, "secret"] if "hash" in known else known
        for key in unknown:
            meant = _meant(key, known)
            self.problems.append(((*section, key), f"is not a known key. {_hint(key, meant, known)}"))
            if meant and meant not in _at(self._data, section):
                self._renamed[*section, meant] = key
                self._data = _moved(self._data, section, key, meant)
            else:
                self._data = _moved(self._data, section, key, None)

    def _mend_type(self, error: ErrorDetails) -> None:
        location = _location(error)
        if meant := _meant(str(error["input"]), list(TYPES)):
            self._report(error)
            self._data = with_value(self._data, location, meant)

    def _report(self, error: ErrorDetails) -> None:
        if _location(error) not in self._renamed:
            self.problems.append((_location(error), _sentence(error)))

    def _remove_value(self, error: ErrorDetails) -> None:
        self._report(error)
        location = _location(error)
        if (len(location) == 2 and location[0] in _NAMED) or location[2:] == ("type",):
            self._replace_section(location)
        elif location:
            self._data = _moved(self._data, location[:-1], location[-1], None)

    def _replace_section(self, location: Location) -> None:
        """Puts a stand-in for the entry that has this place in it. A section with no names is left out."""
        entry = location[:2]
        if len(entry) == 2 and entry[0] in _NAMED:
            self.replaced.add(entry)
            self._data = with_value(_moved(self._data, entry[:1], entry[1], None), entry, _stand_in(entry))
        elif location:
            self._data = _moved(self._data, (), location[0], None)


def _stand_in(entry: Location) -> dict[str, Any]:
    """A valid entry, about which no other has reason to complain."""
    match entry[0]:
        case "backends":
            return {"type": "ollama"}
        case "models":
            return {"targets": [{"backend": "", "price": {"input": 0}}]}
        case "keys":
            return {"hash": hashed(str(entry))}
    return {}


def _hint(key: str, meant: str | None, known: Sequence[str]) -> str:
    if meant is None:
        return f"The keys here are {', '.join(known)}."
    if meant in _EXAMPLES and key in _OTHER_WORDS[meant]:
        return f"Did you mean {meant!r}? Write it as `{meant}: {_EXAMPLES[meant]}`."
    return f"Did you mean {meant!r}?"


def _location(error: ErrorDetails) -> Location:
    return tuple(step for step in error["loc"] if step != "[key]")


def _sentence(error: ErrorDetails) -> str:
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    return _PHRASES.get(error["type"]) or error["msg"].replace("Input should", "must") + "."


def _meant(key: str, known: Sequence[str]) -> str | None:
    from difflib import get_close_matches  # A valid config has no use for it.

    word = key[:100].lower().replace("-", "_")
    by_meaning = [name for name in known if word in _OTHER_WORDS.get(name, ())]
    return next(iter(by_meaning or get_close_matches(word, known, n=1)), None)


def _at(data: Any, location: Location) -> dict[Any, Any]:
    """The section there, or an empty one."""
    try:
        for step in location:
            data = data[step]
    except (LookupError, TypeError):
        return {}
    return data if isinstance(data, dict) else {}


def _moved(data: Any, section: Location, key: str | int, new_key: str | None) -> Any:
    """A copy in which that section has the key under another name, or not at all. `data` itself if it has none."""
    if key not in _at(data, section):
        return data
    copy = data.copy()
    if section:
        copy[section[0]] = _moved(data[section[0]], section[1:], key, new_key)
    elif new_key:
        copy[new_key] = copy.pop(key)
    else:
        del copy[key]
    return copy


def with_value(data: Any, location: Location, value: Any) -> Any:
    """A copy with the value at that place. A mapping replaces only the keys that it has."""
    section = data if isinstance(data, dict) else {}
    if not location:
        return section | value if isinstance(value, dict) else value
    return section | {location[0]: with_value(section.get(location[0]), location[1:], value)}
