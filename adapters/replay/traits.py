"""What weir had learned of a deployment, into a recording and out again.

A built-in profile goes by its name, so that a replay has today's repairs. Any other goes as its changes to one, and a
dialect that was derived from a template as the samples from which it can be derived again.
"""

from dataclasses import fields, replace
from typing import Any

import msgspec

from adapters.replay.format import Attempt
from normalizers.codec import Json
from normalizers.dialects.catalog import DIALECTS
from normalizers.dialects.derive import DERIVED, derive
from normalizers.needs import AnyNeed, Need, Needs, Quirk, Without
from normalizers.profiles.choice import ServerReport, choose, is_closed
from normalizers.profiles.families import CLOSED, PROFILES
from normalizers.profiles.profile import Profile, Thinking
from normalizers.request.plan import DeploymentTraits

_WITHOUT = "without"
_NOT_HABITS = ("models", "needs")  # The one only chooses the profile, and the others are among the attempt's needs.


def noted(traits: DeploymentTraits) -> Json:
    """An attempt's fields."""
    name = traits.profile.name
    changes: Json = {}
    if PROFILES.get(name) is not traits.profile:
        bases = [PROFILES[name]] if name in PROFILES else PROFILES.values()
        ways = ((base.name, _changes(base, traits.profile)) for base in bases)
        name, changes = min(ways, key=lambda way: len(way[1]))
    return {
        "profile": name,
        "profile_changes": changes,
        "needs": sorted(map(_name_of, traits.needs)),
        "opened": traits.opened and traits.opened.opener,
    }


def _name_of(need: AnyNeed) -> str:
    if isinstance(need, Quirk):
        return f"{need.name}:{need.value}"
    return f"{_WITHOUT}:{need.field}" if isinstance(need, Without) else need.value


def _changes(base: Profile, own: Profile) -> Json:
    names = (field.name for field in fields(Profile) if field.name not in _NOT_HABITS)
    changes = {name: getattr(own, name) for name in names if getattr(own, name) != getattr(base, name)}
    if "dialects" in changes:
        changes["dialects"] = [dialect.name for dialect in own.dialects]
        if samples := next((dialect.samples for dialect in own.dialects if dialect.samples), None):
            changes["samples"] = dict(samples)
    return msgspec.to_builtins(changes)  # type: ignore[no-any-return]


def recalled(attempt: Attempt) -> DeploymentTraits:
    """Raises ValueError if the profile's changes make no sense. Names that this release lacks are passed over."""
    if not (profile := PROFILES.get(attempt.profile or "")):
        profile = CLOSED if is_closed(attempt.model) else choose(attempt.model, ServerReport())[0]
    if attempt.profile_changes:
        profile = _changed(profile, attempt.profile_changes)
    opened = next((block for block in profile.thinking if block.opener == attempt.opened), None)
    if attempt.profile is None and profile.always_thinks and profile.thinking:
        opened = profile.thinking[0]
    return DeploymentTraits(profile, _needs(attempt.needs), opened)


def _needs(names: list[str]) -> Needs:
    needs: set[AnyNeed] = {need for need in Need if need in names}
    for name, valued, value in (name.partition(":") for name in names):
        if valued:
            needs.add(Without(value) if name == _WITHOUT else Quirk(name, value))
    return frozenset(needs)


def _changed(profile: Profile, changes: Json) -> Profile:
    kinds = {field.name: field.type for field in fields(Profile) if field.name not in _NOT_HABITS}
    typed: dict[str, Any] = {}
    if "segment_end" in changes:  # The first release's name, for a single one.
        changes = changes | {"sections": [changes["segment_end"]] if changes["segment_end"] else []}
    try:
        for name in changes.keys() & kinds.keys() - {"dialects"}:
            typed[name] = msgspec.convert(changes[name], kinds[name])
        names = msgspec.convert(changes.get("dialects", []), list[str])
        samples = msgspec.convert(changes.get("samples", {}), dict[str, str])
    except msgspec.ValidationError:
        raise ValueError("`profile_changes` has a value of the wrong type") from None
    by_name = {name: (dialect,) for name, dialect in DIALECTS.items()} | {DERIVED: derive(samples)}
    dialects = tuple(dialect for name in dict.fromkeys(names) for dialect in by_name.get(name, ()))
    changed = replace(profile, **typed, dialects=dialects or profile.dialects)
    if not all(_markers(changed)):
        raise ValueError("`profile_changes` has an empty marker")
    return changed


def _markers(profile: Profile) -> list[object]:
    def tags(block: Thinking) -> tuple[object, ...]:
        return block.opener, block.closers, *block.closers, *(block.answer or ())

    tokens = profile.end_tokens + profile.soft_end_tokens + profile.headers + profile.bare_headers + profile.sections
    return [*tokens, *(tag for block in profile.thinking for tag in tags(block))]
