"""What is known of a vendor's models: a first guess from the name, corrected by what the vendor has refused.

Each vendor keeps a frozen dataclass of a model's habits, and two tables of changes to it.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

from adapters.refusals import Refusal
from normalizers.needs import Needs, Quirk

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Habits = TypeVar("Habits", bound="DataclassInstance")
Changes = Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Lesson:
    """Words of a refusal, and what they show of the model."""

    name: str
    """That of its quirk. Recordings store it."""
    pattern: str
    changes: Changes


def guessed(habits: Habits, by_name: Mapping[str, Changes], model: str) -> Habits:
    """Applies the changes of each pattern that the name matches, in order."""
    for pattern, changes in by_name.items():
        if re.search(pattern, model):
            habits = replace(habits, **changes)
    return habits


def corrected(habits: Habits, lessons: Iterable[Lesson], needs: Needs) -> Habits:
    """Applies each lesson that the deployment has learned, in order."""
    learned = {need.name for need in needs if isinstance(need, Quirk)}
    for lesson in lessons:
        if lesson.name in learned:
            habits = replace(habits, **lesson.changes)
    return habits


def refusals_of(lessons: Iterable[Lesson]) -> tuple[Refusal, ...]:
    return tuple(Refusal(lesson.pattern, Quirk(lesson.name)) for lesson in lessons)
