"""Which profile a deployment gets, and why. The name that a client asked for plays no part."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from normalizers.profiles.families import CLOSED, FAMILIES, GENERIC
from normalizers.profiles.profile import Profile


@dataclass(frozen=True)
class ServerReport:
    """What a server says of one model. It may say nothing."""

    model: str = ""
    """The name or file behind an alias."""
    template: str = ""
    """The chat template, or a prompt that it rendered."""
    takes_tools: bool | None = None
    """Whether tools and earlier calls reach the prompt."""


def is_closed(model: str) -> bool:
    return bool(re.search(CLOSED.models, model, re.IGNORECASE))


def _by_name(model: str, profiles: Sequence[Profile]) -> Profile | None:
    """The last step of a path that names a family wins: a folder may be named after anything."""
    for step in reversed([model, *re.split(r"[/\\]", model)]):
        for profile in profiles:
            if profile.models and re.search(profile.models, step, re.IGNORECASE):
                return profile
    return None


def _by_template(template: str) -> Profile | None:
    for profile in FAMILIES:
        if profile.signs and all(sign in template for sign in profile.signs):
            return profile
    return None


def choose(model: str, report: ServerReport, own: Sequence[Profile] = ()) -> tuple[Profile, str]:
    """The profile of an open model, and the reason. `own` are the user's profiles, which come first."""
    names = [(report.model, f"the server runs {report.model}"), (model, f"the target's model is {model}")]
    templated = _by_template(report.template)
    for name, why in names:
        if named := _by_name(name, own):
            return named, why
    for name, why in names:
        named = _by_name(name, FAMILIES)
        # A name tells relatives apart, but a fine-tune keeps its base model's name under another family's template.
        if named and (not templated or named.end_tokens[:1] == templated.end_tokens[:1]):
            return named, why
    if templated:
        return templated, f"the server's template has {' and '.join(templated.signs)}"
    return GENERIC, "neither a name nor a template is of a known family"


def foreign_tokens(prompt: str, profile: Profile) -> tuple[str, ...]:
    """The control tokens of another family, if `prompt` is written in its template. An unknown model may be of any."""
    start, end = prompt[:200].lstrip(), prompt[-200:].rstrip()
    written_in = [
        family for family in FAMILIES if start.startswith(family.prompt_tokens) or end.endswith(family.headers)
    ]
    if profile is GENERIC or any(family.end_tokens == profile.end_tokens for family in written_in):
        return ()
    tokens: set[str] = set()
    for family in written_in:
        tokens.update(family.end_tokens, family.soft_end_tokens, family.prompt_tokens)
    return tuple(sorted(tokens))
