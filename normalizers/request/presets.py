"""The parameters that the config sets for a model or a target: its `defaults`, `overrides` and `drop`."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from normalizers.codec import Json

_SYNONYMS = (("max_tokens", "max_completion_tokens", "n_predict"), ("repetition_penalty", "repeat_penalty"))
_SPELLINGS = {name: group for group in _SYNONYMS for name in group}
_OF_GENERATION = frozenset(
    {"temperature", "top_p", "top_k", "min_p", "seed", "stop", "frequency_penalty", "presence_penalty"}
    | {"reasoning_effort", "response_format", "parallel_tool_calls", "logit_bias", *_SPELLINGS}
)


def _spellings(name: str) -> Collection[str]:
    return _SPELLINGS.get(name, (name,))


def _merged(weaker: Any, stronger: Any) -> Any:
    """A group of switches is merged key by key. A mapping with a `type` is one value."""
    if isinstance(weaker, dict) and isinstance(stronger, dict) and "type" not in weaker | stronger:
        return weaker | stronger
    return stronger


def _under(weaker: Mapping[str, Any], stronger: Json) -> Json:
    """`stronger`, with what it lacks of `weaker`. Null counts as left out."""
    body = dict(stronger)
    for name, value in weaker.items():
        if body.get(name) is not None:
            body[name] = _merged(value, body[name])
        elif all(body.get(other) is None for other in _spellings(name)):
            body[name] = value
    return body


@dataclass(frozen=True)
class Presets:
    """What is done to a request's parameters, in the order of these fields."""

    drop: Collection[str] = ()
    defaults: Json = field(default_factory=dict)
    overrides: Json = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.drop or self.defaults or self.overrides)

    def apply(self, body: Json) -> Json:
        dropped = {other for name in self.drop for other in _spellings(name)}
        kept = {name: value for name, value in body.items() if name not in dropped}
        return _under(_under(self.defaults, kept), self.overrides)

    def undo(self, body: Json, given: Json) -> Json:
        """`body`, with the client's own values where `apply` had a say."""
        touched = {other for name in (*self.drop, *self.defaults, *self.overrides) for other in _spellings(name)}
        kept = {name: value for name, value in body.items() if name not in touched}
        return kept | {name: value for name, value in given.items() if name in touched}

    def refined_by(self, closer: "Presets") -> "Presets":
        """A target's word wins over its model's, and what it drops it never gets."""
        unwanted = Presets(closer.drop)
        return Presets(
            (*self.drop, *closer.drop),
            _under(unwanted.apply(self.defaults), closer.defaults),
            _under(unwanted.apply(self.overrides), closer.overrides),
        )

    def without_sampling(self) -> "Presets":
        """For a request that generates nothing. Under a wildcard, one entry serves chats and embeddings alike."""
        unwanted = Presets(_OF_GENERATION)
        return Presets(self.drop, unwanted.apply(self.defaults), unwanted.apply(self.overrides))

    def translated(self, places: Mapping[str, str]) -> "Presets":
        """For another API, which has the parameters in `places`. A place may be `group.name`."""
        dropped = [places.get(name, name) for name in self.drop]
        return Presets(dropped, _placed(self.defaults, places), _placed(self.overrides, places))


def _placed(values: Json, places: Mapping[str, str]) -> Json:
    placed: Json = {}
    for name in values.keys() & places.keys():
        group, _, member = places[name].partition(".")
        placed[group] = {member: values[name]} if member else values[name]
    return placed
