"""What the parts find, and its Markdown."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from benchmarks import markdown


@dataclass(frozen=True)
class Check:
    claim: str
    passed: bool
    found: str
    evidence: Sequence[object] = ()
    """Is shown if the check failed."""
    timed: bool = False
    """A busy machine can fail it."""


@dataclass
class Report:
    checks: list[Check] = field(default_factory=list)
    tables: list[str] = field(default_factory=list)

    @property
    def failed(self) -> list[Check]:
        return [check for check in self.checks if not check.passed]

    def markdown(self) -> str:
        rows = ([check.claim, "holds" if check.passed else "**FAILS**", check.found] for check in self.checks)
        evidence = (
            "\n".join([f"{check.claim}:", "", "```", *map(str, check.evidence), "```"])
            for check in self.failed
            if check.evidence
        )
        return "\n\n".join([markdown.table(["Check", "", "Found"], rows, figures=False), *self.tables, *evidence])
