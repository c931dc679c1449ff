"""Every key of the config, with its default. `docs/configuration.md` explains them."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, SerializeAsAny, field_validator

from adapters.registry import TYPES
from adapters.settings import Section, Settings
from normalizers.dialects.catalog import DIALECTS
from normalizers.errors import near_miss, quoted
from normalizers.needs import Need
from normalizers.profiles.families import PROFILES
from normalizers.profiles.profile import Profile, Thinking
from normalizers.repairs import Mode, Repair

Location = tuple[str | int, ...]


def not_among(word: Any, options: Collection[str], what: str) -> str:
    listing = f" The choices are {', '.join(options)}." if 0 < len(options) <= 24 else ""
    return f"names {quoted(word)}, which is not {what}.{near_miss(str(word), list(options)) or listing}"


def _one_of(options: Collection[str], what: str) -> BeforeValidator:
    def check(word: Any) -> Any:
        if not isinstance(word, str) or word not in options:
            raise ValueError(not_among(word, options, what))
        return word

    return BeforeValidator(check)


def _mode(word: Any) -> Any:
    """YAML tools rewrite `on` and `off` as booleans."""
    return {"true": "on", "false": "off"}.get(str(word).lower(), str(word).lower())


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"is not a regular expression: {error}.") from None
    return text


Seconds = Annotated[float, Field(gt=0)]
Count = Annotated[int, Field(ge=1)]
Size = Annotated[ByteSize, Field(gt=0)]
Word = Annotated[str, Field(min_length=1)]
Needed = Annotated[Need, _one_of([need.value for need in Need], "a need")]
Modes = dict[
    Annotated[Repair, _one_of([repair.value for repair in Repair], "a repair")],
    Annotated[Mode, _one_of(("on", "observe", "off"), "a mode"), BeforeValidator(_mode)],
]


class Timeouts(Section):
    connect: Seconds = 5
    first_event: Seconds = 300
    idle: Seconds = 120
    total: Seconds = 1800


class KeepAlive(Section):
    first: Seconds = 10
    every: Seconds = 15


class Retries(Section):
    count: Annotated[int, Field(ge=0, le=100)] = 2
    delay: Seconds = 0.25
    longest_delay: Seconds = 4


class Limits(Section):
    body_bytes: Size = ByteSize(64 << 20)
    json_depth: Annotated[int, Field(ge=8, le=256)] = 128
    n: Count = 128
    stops: Count = 64
    stop_length: Count = 1024
    event_bytes: Size = ByteSize(16 << 20)
    reply_bytes: Size = ByteSize(256 << 20)


class Target(Section):
    backend: str
    model: Word | None = None
    profile: str | None = None
    needs: list[Needed] = Field(default_factory=list)


class Model(Section):
    targets: Annotated[list[Target], Field(min_length=1)]
    simulate_stream: bool = False
    repairs: Modes = Field(default_factory=dict)


class OwnProfile(Section):
    like: Annotated[str, _one_of(PROFILES, "a built-in profile")] = "generic"
    models: Annotated[str, AfterValidator(_pattern)] = ""
    end_tokens: tuple[Word, ...] | None = None
    soft_end_tokens: tuple[Word, ...] | None = None
    headers: tuple[Word, ...] | None = None
    bare_headers: tuple[Word, ...] | None = None
    reasoning_tags: tuple[Word, Word] | None = None
    thinks: bool | None = None
    always_thinks: bool | None = None
    dialects: Annotated[list[Annotated[str, _one_of(DIALECTS, "a dialect")]], Field(min_length=1)] | None = None
    result: str | None = None
    after_results: str | None = None
    ignores_tools: bool | None = None
    needs: frozenset[Needed] | None = None

    @field_validator("result")
    @classmethod
    def _has_content(cls, result: str) -> str:
        if "{content}" not in result:
            raise ValueError("must hold {content}, where the tool's result goes.")
        return result

    def build(self, name: str) -> Profile:
        changes = {key: value for key, value in self if value is not None and key not in ("like", "reasoning_tags")}
        if self.dialects:
            changes["dialects"] = tuple(DIALECTS[dialect] for dialect in self.dialects)
        if self.reasoning_tags:
            changes["thinking"] = (Thinking(self.reasoning_tags[0], self.reasoning_tags[1:]),)
        return replace(PROFILES[self.like], name=name, **changes)


class _Typed(Section):
    type: Annotated[str, _one_of(TYPES, "a type of backend")] = "auto"


def _backend(section: Any) -> Any:
    """Each type of backend has its own keys."""
    if not isinstance(section, dict):
        return section
    kind = _Typed.model_validate({"type": section.get("type")}).type
    return TYPES[kind].settings.model_validate(section)


class Config(Section):
    listen: str = "127.0.0.1:8080"
    backends: Annotated[dict[str, Annotated[SerializeAsAny[Settings], BeforeValidator(_backend)]], Field(min_length=1)]
    models: Annotated[dict[str, Model], Field(min_length=1)]
    profiles: dict[str, OwnProfile] = Field(default_factory=dict)
    repairs: Modes = Field(default_factory=dict)
    timeouts: Timeouts = Field(default_factory=Timeouts)
    keep_alive: KeepAlive = Field(default_factory=KeepAlive)
    retries: Retries = Field(default_factory=Retries)
    limits: Limits = Field(default_factory=Limits)
    tokenizer: str | None = None

    @field_validator("listen")
    @classmethod
    def _address(cls, text: str) -> str:
        match = re.fullmatch(r"(?:(\[[\w:.%]+\]|[\w.-]*):)?(\d{1,5})", text.strip(), re.ASCII)
        if not match or int(match[2]) > 65535:
            raise ValueError("must be HOST:PORT, such as 127.0.0.1:8080.")
        return f"{match[1] or '127.0.0.1'}:{int(match[2])}"

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        return host.strip("[]"), int(port)

    def broken_references(self) -> Iterator[tuple[Location, str]]:
        for name, model in self.models.items():
            if "*" in name[:-1]:
                yield ("models", name), "may have * only at its end."
            for at, target in enumerate(model.targets):
                here = ("models", name, "targets", at)
                if target.backend not in self.backends:
                    yield (*here, "backend"), not_among(target.backend, self.backends, "under `backends`")
                elif name.endswith("*") and not target.model and TYPES[self.backends[target.backend].type].runs_model:
                    yield here, "needs a `model`: under a wildcard, any client could make this backend download one."
                if target.profile not in (None, *self.profiles, *PROFILES):
                    yield (*here, "profile"), not_among(target.profile, [*self.profiles, *PROFILES], "a profile")
