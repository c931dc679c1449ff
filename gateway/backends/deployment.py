"""One model on one backend, and all that weir has found out about it.

A request waits for the server's report only while the server gives it quickly; otherwise the last one serves.
"""

import asyncio
import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from adapters.registry import provider_name
from adapters.replay.adapter import Replay
from gateway.backends.backend import Backend
from gateway.backends.template import TemplateStudy
from gateway.config.schema import Target
from normalizers.codec import Json, dumps
from normalizers.errors import GatewayError
from normalizers.needs import AnyNeed, Need, Needs, lasting
from normalizers.profiles.choice import ServerReport, choose, is_closed
from normalizers.profiles.families import CLOSED
from normalizers.profiles.profile import Profile, Thinking
from normalizers.request import bypass
from normalizers.request.kinds import ChatRequest, Request
from normalizers.request.plan import DeploymentTraits

_LONGEST_WAIT = 2.5
_QUICK = 0.25
_SELF_HOSTED_REFRESH = 5
_REFRESH = 300
_REMEMBER = 600
_MOST_PROMPTS = 32
_PROMPT_END = 256
_SWITCHES = ("chat_template_kwargs", "reasoning_effort")
_PROBE_TOOL = {
    "type": "function",
    "function": {"name": "weir_probe", "description": "A probe.", "parameters": {"type": "object", "properties": {}}},
}


@dataclass
class Findings:
    """They hold for as long as the server's report stays the same."""

    family: Profile
    why: str
    report: ServerReport = field(default_factory=ServerReport)
    takes_tools: bool | None = None
    answered: float = 0
    """When the server gave the report, if it did."""
    prompt_ends: dict[bytes, asyncio.Task[str | None]] = field(default_factory=dict)
    """How the template ends a prompt, by a hash of its switches. Clients choose those, so no more of them is kept."""
    unsure: bool = False
    """A rendering failed, and is to be asked for again."""
    splits_reasoning: bool = False
    template: TemplateStudy | None = None

    @property
    def profile(self) -> Profile:
        return self.template.profile if self.template else self.family


class Deployment:
    """A target at run time: what its server says of the model, and what requests to it have turned out to need."""

    def __init__(
        self, backend: Backend, target: Target, model: str, pinned: Profile | None, own: Sequence[Profile]
    ) -> None:
        self.backend, self.adapter, self.target, self.model = backend, backend.adapter, target, model
        self.provider = provider_name(self.adapter)
        self._pinned, self._own = pinned, own
        self.findings = Findings(*self._choose(ServerReport()))
        self._learned: dict[AnyNeed, float] = {}
        self._asking: asyncio.Task[None] | None = None
        self._due = 0.0
        self._worth_waiting = True
        self._replicas: dict[Backend, Deployment] = {}

    def replicas(self) -> list["Deployment"]:
        """Itself, or one for each discovered address. Each has its own findings, as they are upgraded in turn."""
        backends, known = self.backend.replicas, self._replicas
        if not backends:
            return [self]
        if list(known) != backends:
            self._replicas = {backend: known.get(backend) or self._on(backend) for backend in backends}
        return list(self._replicas.values())

    def _on(self, replica: Backend) -> "Deployment":
        return Deployment(replica, self.target, self.model, self._pinned, self._own)

    async def traits(self, request: Request, cures: Needs = frozenset()) -> DeploymentTraits:
        if isinstance(self.adapter, Replay) and request.body:
            recorded = await self.adapter.cue(request, self.model)
            return DeploymentTraits(
                self._pinned or recorded.profile, recorded.needs.union(self.target.needs), recorded.opened
            )
        if self._asking is None and time.monotonic() >= self._due:
            self._asking = asyncio.create_task(self._ask())
        if self._asking and self._worth_waiting:
            await asyncio.wait([self._asking], timeout=_LONGEST_WAIT)
        findings = self.findings
        needs = self._needs(cures)
        opened = await self._opened(request, findings, needs) if isinstance(request, ChatRequest) else None
        profile = findings.profile  # The wait for the template may have changed it.
        return DeploymentTraits(profile, needs | profile.needs, opened, findings.splits_reasoning)

    def _needs(self, cures: Needs) -> Needs:
        if self._learned:
            now = time.monotonic()
            self._learned = {need: until for need, until in self._learned.items() if until > now}
        profile, takes_tools = self.findings.profile, self.findings.takes_tools
        needs = self.adapter.needs.union(self.target.needs, profile.needs, self._learned, cures)
        if takes_tools is None:
            takes_tools = not (profile.ignores_tools and self.adapter.self_hosted)
        return needs if takes_tools else needs | {Need.TOOLS_IN_PROMPT}

    def succeeded(self, cures: Needs) -> None:
        """Remembers what worked, but not for ever: the server may be mended."""
        self.backend.succeeded()
        if cures:
            self._learned |= dict.fromkeys(lasting(cures), time.monotonic() + _REMEMBER)

    def failed(self, error: GatewayError) -> None:
        if isinstance(self.adapter, Replay):
            return  # One recording says nothing of the next.
        self.backend.failed(error)
        if error.status >= 500 and self._worth_waiting:
            self._due = 0  # The server may come back with another model.

    def _choose(self, report: ServerReport) -> tuple[Profile, str]:
        if self._pinned:
            return self._pinned, "the config says so"
        if self._closed:
            return CLOSED, f"{self.model} is a closed model's name, and the backend is not a self-hosted server"
        return choose(self.model, report, self._own)

    @property
    def _closed(self) -> bool:
        return not self.adapter.self_hosted and is_closed(self.model)

    async def _ask(self) -> None:
        began, report = time.monotonic(), None
        try:
            self.adapter = await self.adapter.resolve()
            self.provider = provider_name(self.adapter)
            report = ServerReport() if self._closed else await self.adapter.describe(self.model)
            known = self.findings
            stale = not known.answered or known.unsure or began > known.answered + _REFRESH
            if report is not None and (stale or report != known.report):
                await self._study(report)
        finally:
            self._worth_waiting = time.monotonic() - began < _QUICK
            soon = self.adapter.self_hosted or report is None
            self._asking, self._due = None, time.monotonic() + (_SELF_HOSTED_REFRESH if soon else _REFRESH)

    async def _study(self, report: ServerReport) -> None:
        prompt = await self.adapter.render(self._chat(tools=[_PROBE_TOOL])) if report.takes_tools is None else ""
        known = self.findings
        same = bool(known.answered) and report == known.report
        if same and prompt is None:
            return  # What an earlier rendering showed still holds.
        if not same:
            self._learned.clear()
        takes_tools = "weir_probe" in prompt if prompt else report.takes_tools
        profile, why = self._choose(replace(report, template=report.template or prompt or ""))
        self.findings = Findings(profile, why, report, takes_tools, time.monotonic(), unsure=prompt is None)
        self.findings.splits_reasoning = same and known.splits_reasoning
        if same and known.template and known.family is profile:
            self.findings.template = known.template
        elif not (self._pinned or self._closed or profile in self._own):  # The config's word is the last.
            self.findings.template = TemplateStudy(self.adapter, self.model, profile)

    def _chat(self, **fields: object) -> Json:
        return {"model": self.model, "messages": [{"role": "user", "content": "Hi"}], **fields}

    async def _opened(self, request: ChatRequest, findings: Findings, needs: Needs) -> Thinking | None:
        """The reasoning block that the template leaves open. That depends on the request's switches."""
        may_open = bool(findings.profile.thinking)
        if may_open and (findings.splits_reasoning or self.adapter.splits_reasoning):
            may_open = bypass.applies(request, needs)  # Otherwise the server reads the reasoning itself.
        prompt_end = None
        if may_open:
            rendering = self._rendering(request, findings)
            if not rendering.done():
                await asyncio.wait([rendering], timeout=_LONGEST_WAIT)
            prompt_end = rendering.result() if rendering.done() else None
            findings.unsure |= prompt_end is None
        if findings.template:
            await findings.template.wait()
        return _open_block(findings.profile, prompt_end) if may_open else None

    def _rendering(self, request: ChatRequest, findings: Findings) -> asyncio.Task[str | None]:
        switches = {name: request.body[name] for name in _SWITCHES if name in request.body}
        key = hashlib.sha256(dumps(switches)).digest() if switches else b""
        known = findings.prompt_ends
        if key not in known:
            if len(known) >= _MOST_PROMPTS:
                del known[next(iter(known))]
            known[key] = asyncio.create_task(self._render_end(switches))
        return known[key]

    async def _render_end(self, switches: Json) -> str | None:
        prompt = await self.adapter.render(self._chat(**switches))
        return None if prompt is None else prompt.rstrip()[-_PROMPT_END:]


def _open_block(profile: Profile, prompt_end: str | None) -> Thinking | None:
    """Without a rendered prompt, only the model's name can tell."""
    if prompt_end:
        return next((each for each in profile.thinking if not each.bare and prompt_end.endswith(each.opener)), None)
    if profile.thinking and profile.always_thinks:
        return profile.thinking[0]
    return None
