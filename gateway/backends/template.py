"""Asks a server how its chat template writes a turn. That takes a dozen renderings, which run beside the requests."""

import asyncio
import time
from collections.abc import Mapping

from adapters.base import Adapter
from normalizers.codec import Json
from normalizers.profiles.profile import Profile
from normalizers.profiles.template import TemplateFormat, learn

_FIRST_WAIT = 2.5
"""Seconds, from the start of the first study, during which requests wait for its result."""
_FIRST_RETRY, _REFRESH = 5, 600


class TemplateStudy:
    """What the template of one deployment has shown. It holds for as long as the server's report stays the same."""

    def __init__(self, adapter: Adapter, model: str, base: Profile) -> None:
        self.base = base
        self.profile = base
        """`base`, with what has been learned put first."""
        self.learned: TemplateFormat | None = None
        self._adapter, self._model = adapter, model
        self._rendered = self._most_rendered = 0
        self._failed = False
        self._retry_after: float = _FIRST_RETRY
        self._due = float("inf")
        self._wait_until = time.monotonic() + _FIRST_WAIT
        self._task = asyncio.create_task(self._study())

    async def wait(self, patient: bool = False) -> None:
        """Only the first requests wait, and only briefly. A study that is due again runs unseen."""
        now = time.monotonic()
        if now >= self._due:
            self._due = float("inf")
            self._task = asyncio.create_task(self._study())
        if not self._task.done() and (patient or now < self._wait_until):
            await asyncio.wait([self._task], timeout=None if patient else self._wait_until - now)

    async def _study(self) -> None:
        self._rendered, self._failed = 0, False
        learned = await learn(self._render, self.base)
        if learned and (self._rendered >= self._most_rendered or not self._failed):
            self.learned, self.profile, self._most_rendered = learned, learned.before(self.base), self._rendered
        # Some servers answer a template's refusal as they do a passing fault, so the retries grow rare.
        self._due = time.monotonic() + (self._retry_after if self._failed else _REFRESH)
        self._retry_after = min(self._retry_after * 4, _REFRESH)

    async def _render(self, chats: Mapping[str, Json]) -> dict[str, str]:
        prompts = await asyncio.gather(
            *(self._adapter.render(chat | {"model": self._model}) for chat in chats.values())
        )
        self._failed |= None in prompts
        self._rendered += sum(map(bool, prompts))
        return {name: prompt for name, prompt in zip(chats, prompts, strict=True) if prompt}
