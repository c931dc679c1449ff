"""Asks a server how its chat template writes a turn. That takes a dozen renderings, which run beside the requests."""

import asyncio
import math
import time
from collections.abc import Mapping

from adapters.base import Adapter
from normalizers.codec import Json
from normalizers.profiles.profile import Profile
from normalizers.profiles.template.format import TemplateFormat
from normalizers.profiles.template.learn import learn

_FIRST_WAIT = 2.5
"""Seconds, from the start of the first study, during which requests wait for its result."""
_FIRST_RETRY = 5
_REFRESH = 600
_AT_ONCE = 4
_LONGEST_PROMPT = 1 << 18
"""Characters. With `_AT_ONCE`, this bounds the memory that a template can take by writing without end."""


class TemplateStudy:
    """What the template of one deployment has shown. It holds for as long as the server's report stays the same."""

    def __init__(self, adapter: Adapter, model: str, base: Profile) -> None:
        self.base = base
        self.profile = base
        """`base`, with what has been learned put first."""
        self.learned: TemplateFormat | None = None
        self._adapter = adapter
        self._model = model
        self._learned_from = 0  # How many renderings.
        self._retry_after = _FIRST_RETRY
        self._due = math.inf
        self._wait_until = time.monotonic() + _FIRST_WAIT
        self._task = asyncio.create_task(self._study())

    async def wait(self, patient: bool = False) -> None:
        """Only the first requests wait, and only briefly. A study that is due again runs unseen."""
        now = time.monotonic()
        if now >= self._due:
            self._due = math.inf
            self._task = asyncio.create_task(self._study())
        if self._task.done():
            return
        if patient:
            await asyncio.wait([self._task])
        elif now < self._wait_until:
            await asyncio.wait([self._task], timeout=self._wait_until - now)

    async def _study(self) -> None:
        renderer = _Renderer(self._adapter, self._model)
        learned = await learn(renderer.render_all, self.base)
        saw_less = renderer.failed and renderer.count < self._learned_from
        if learned and not saw_less:
            self.learned = learned
            self.profile = learned.before(self.base)
            self._learned_from = renderer.count
        # Some servers answer a template's refusal as they do a passing fault, so the retries grow rare.
        self._due = time.monotonic() + (self._retry_after if renderer.failed else _REFRESH)
        self._retry_after = min(self._retry_after * 4, _REFRESH)


class _Renderer:
    """Has the server render the conversations of one study, and notes how that went."""

    def __init__(self, adapter: Adapter, model: str) -> None:
        self.count = 0
        self.failed = False
        self._adapter = adapter
        self._model = model
        self._slots = asyncio.Semaphore(_AT_ONCE)

    async def render_all(self, chats: Mapping[str, Json]) -> dict[str, str]:
        prompts = await asyncio.gather(*map(self._render, chats.values()))
        return {name: prompt for name, prompt in zip(chats, prompts, strict=True) if prompt}

    async def _render(self, chat: Json) -> str:
        async with self._slots:
            prompt = await self._adapter.render(chat | {"model": self._model})
        if prompt is None:
            self.failed = True
        if not prompt or len(prompt) > _LONGEST_PROMPT:
            return ""
        self.count += 1
        return prompt
