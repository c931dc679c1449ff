"""The figures of all rounds, and their table."""

import statistics
from collections import defaultdict
from dataclasses import dataclass, field

from benchmarks import markdown
from benchmarks.overhead.contenders import CONTENDERS
from benchmarks.overhead.scenarios import SCENARIOS

FLOOR = "relay"
Cell = tuple[str, str]
"""A scenario and a contender."""


@dataclass
class Results:
    scenarios: list[str]
    gateways: list[str]
    """The contenders other than the floor."""
    figures: dict[Cell, list[float]] = field(default_factory=lambda: defaultdict(list))
    failures: dict[Cell, str] = field(default_factory=dict)

    def median(self, scenario: str, contender: str) -> float | None:
        """None if it failed in any round."""
        return None if (scenario, contender) in self.failures else statistics.median(self.figures[scenario, contender])

    def ratio(self, scenario: str, contender: str) -> float | None:
        figure, floor = self.median(scenario, contender), self.median(scenario, FLOOR)
        return figure / floor if figure and floor else None

    def markdown(self) -> str:
        head = ["CPU time or memory, times the relay", *(CONTENDERS[name].title for name in self.gateways), "Relay"]
        causes = defaultdict[tuple[str, str], list[str]](list)
        for (scenario, name), why in self.failures.items():
            causes[CONTENDERS[name].title, why].append(f"“{SCENARIOS[scenario].title}”")
        notes = [f"- {title} fails {' and '.join(where)}: `{why}`" for (title, why), where in causes.items()]
        return "\n".join([markdown.table(head, map(self._row, self.scenarios)), "", *notes]).rstrip()

    def _row(self, scenario: str) -> list[str]:
        values = [*(self.ratio(scenario, name) for name in self.gateways), self.median(scenario, FLOOR)]
        *ratios, floor = ("fails" if value is None else markdown.figure(value) for value in values)
        return [SCENARIOS[scenario].title, *ratios, f"{floor} {SCENARIOS[scenario].unit}"]
