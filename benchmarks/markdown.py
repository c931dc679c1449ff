"""Tables for the docs."""

from collections.abc import Iterable, Sequence


def table(head: Sequence[str], rows: Iterable[Sequence[str]], figures: bool = True) -> str:
    """Figures stand to the right, in all columns but the first."""
    rule = "|---|" + ("--:|" if figures else "---|") * (len(head) - 1)
    return "\n".join([_line(head), rule, *map(_line, rows)])


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 9.95 else f"{value:.1f}"


def _line(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
