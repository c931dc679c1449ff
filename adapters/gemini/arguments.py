"""A call that Vertex streams as values by JSON path. Paths may come in any order, so it is held until it is whole."""

import re
from dataclasses import dataclass, field
from typing import Any

from normalizers.codec import Json

_STEP = re.compile(r"""\.([^.\[]+)|\[(\d+)\]|\['([^']*)'\]|\["([^"]*)"\]""")
_DEEPEST = 128


@dataclass(slots=True)
class OpenCall:
    """A call whose arguments may still be arriving."""

    id: str
    name: str
    arguments: Json
    signature: str = ""
    _growing: set[str] = field(default_factory=set)

    def add(self, piece: Json) -> None:
        path = piece["jsonPath"]
        steps = [int(step[2]) if step[2] else step[step.lastindex or 0] for step in _STEP.finditer(path)]
        if len(steps) > _DEEPEST:
            raise LookupError
        holder: Any = self.arguments
        for step, following in zip(steps, [*steps[1:], None], strict=True):
            empty: Any = [] if isinstance(following, int) else {}
            if isinstance(holder, dict):
                holder.setdefault(step, empty)
            elif step == len(holder):
                holder.append(empty)
            if following is not None:
                holder = holder[step]
        value = next((piece[name] for name in ("stringValue", "numberValue", "boolValue") if name in piece), None)
        if path in self._growing:
            value = holder[steps[-1]] + value
        holder[steps[-1]] = value
        if piece.get("willContinue"):
            self._growing.add(path)
        else:
            self._growing.discard(path)
