"""`weir doctor`: sends each target a few small requests, by the path that a client's would take."""

import json
import sys
from dataclasses import asdict, dataclass, field, replace
from typing import Literal

from adapters.registry import type_name
from gateway.backends.deployment import Deployment
from gateway.commands.checks import CHECKS, HOSTED_CHECKS, PARSER_CHECKS, DoctorCheck, with_results
from gateway.commands.terminal import harmless
from gateway.config.schema import Config
from gateway.fronts.openai.bodies import reply_body
from gateway.record import Record
from gateway.service import Service
from gateway.serving.operations.base import Operation
from gateway.serving.operations.embed import Embed
from gateway.serving.operations.generate import Generate
from gateway.serving.reply import CollectedReply, Result
from gateway.serving.serve import serve
from normalizers.codec import Json
from normalizers.errors import GatewayError
from normalizers.repairs import Repairs
from normalizers.request.kinds import ChatRequest, EmbeddingRequest

_SHORT, _ROOM_TO_ANSWER, _ROOM_TO_THINK = 16, 96, 2048
_HOSTED_ROOM = 4096  # Hosted models think out of sight, and stop by themselves long before this.
_SILENT = ("backend_unreachable", "backend_timeout", "engine_unavailable")
_FATAL = (*_SILENT, "backend_unauthorized", "backend_not_found", "model_not_found")


@dataclass
class Finding:
    """How one check went."""

    check: str
    verdict: Literal["works", "repaired", "broken"]
    repairs: list[str]
    problem: str = ""
    cure: str = ""


@dataclass
class Diagnosis:
    """All that was found of one target."""

    model: str
    backend: str
    target: str
    type: str = ""
    profile: str = ""
    findings: list[Finding] = field(default_factory=list)
    cured: list[str] = field(default_factory=list)
    """The backend's refusals that weir got round, in the backend's words."""


async def doctor(config: Config, models: list[str], as_json: bool) -> int:
    diagnoses = []
    async with Service.running(config) as service:
        models = models or [entry.name for entry in await service.snapshot.catalog.entries(bool)]
        if not models:
            raise GatewayError(502, "The backend lists no models. Name one after `weir doctor`.")
        for model in models:
            for deployment in service.snapshot.router.require(model).deployments:
                diagnoses.append(await _Examination(service, model, deployment).run())
                if not as_json:
                    print(_table(diagnoses[-1]), flush=True)
    if as_json:
        print(json.dumps(list(map(asdict, diagnoses)), indent=2))
    return int(any(finding.verdict == "broken" for diagnosis in diagnoses for finding in diagnosis.findings))


class _Examination:
    """The checks of one target, and what each leaves for the next."""

    def __init__(self, service: Service, model: str, deployment: Deployment) -> None:
        self._service, self._model, self._deployment = service, model, deployment
        self._diagnosis = Diagnosis(model, deployment.backend.name, deployment.model)
        self._hosted = self._thinks = False
        self._conversations: dict[str, list[Json]] = {}  # By the name of the check in which the model made a call.

    async def run(self) -> Diagnosis:
        deployment, diagnosis = self._deployment, self._diagnosis
        self._hosted = not (await deployment.adapter.resolve()).self_hosted
        checks = HOSTED_CHECKS if self._hosted else CHECKS
        for number, check in enumerate(checks, 1):
            if check.continues and check.continues not in self._conversations:
                continue
            _progress(f"{self._model}: {check.name} ({number} of {len(checks)})")
            if not await self._try(check, first=number == 1):
                break
        else:
            await self._try_parser()
        _progress("")
        diagnosis.type, diagnosis.profile = type_name(deployment.adapter), deployment.findings.profile.name
        return diagnosis

    async def _try_parser(self) -> None:
        for check in PARSER_CHECKS:
            if fields := self._deployment.adapter.dictating(check.dictated):
                _progress(f"{self._model}: {check.name}")
                await self._try(replace(check, body=check.body | fields), first=False)

    async def _try(self, check: DoctorCheck, first: bool) -> bool:
        """Notes a finding, and says whether more checks are worth making."""
        record, fatal = Record("doctor", Repairs({})), False
        try:
            problem = check.fault(await self._chat(check, record))
        except GatewayError as error:
            problem, fatal = error.message, error.code in _FATAL
            if first and error.code not in _SILENT and await self._embeds():
                return False
        finding = _finding(check.name, record, problem)
        if finding.verdict != "works" and not fatal:
            finding.cure = self._advice(check, finding)
        self._diagnosis.findings.append(finding)
        return not fatal

    async def _chat(self, check: DoctorCheck, record: Record) -> Json:
        """The first choice of the reply."""
        messages = [*check.body["messages"], *self._conversations.get(check.continues, ())]
        body = {"model": self._model} | self._options(check) | check.body | {"messages": messages}
        operation = Generate(ChatRequest(body))
        events = await self._ask(operation, record)
        choice: Json = reply_body(operation.request, events)["choices"][0]
        self._thinks |= "reasoning_content" in choice["message"]
        if choice["finish_reason"] == "tool_calls":
            self._conversations[check.name] = with_results(messages, choice["message"])
        errors = [attempt.error for attempt in record.attempts]
        self._diagnosis.cured += [error.message for error in errors if error and error.cure]
        return choice

    def _options(self, check: DoctorCheck) -> Json:
        if self._hosted:  # Many of these take no temperature, which has a check of its own.
            return {"max_completion_tokens": _HOSTED_ROOM}
        room = _ROOM_TO_THINK if self._thinks else _ROOM_TO_ANSWER
        return {"temperature": 0, "max_completion_tokens": room if check.needs_answer else _SHORT}

    async def _embeds(self) -> bool:
        """A model that cannot chat may be for embeddings. Vendors say so with a 400, a 403 or a 404."""
        record = Record("doctor", Repairs({}))
        try:
            await self._ask(Embed(EmbeddingRequest({"model": self._model, "input": "Hello."})), record)
        except GatewayError:
            return False
        self._diagnosis.findings.append(_finding("embeddings", record, ""))
        return True

    async def _ask(self, operation: Operation[Result], record: Record) -> Result:
        """Neither another target nor the cache may stand in for this one."""
        context = self._service.context(record)
        context.pinned, context.may_cache = self._deployment, False
        reply = CollectedReply[Result]()
        await serve(context, operation, reply)
        return reply.result

    def _advice(self, check: DoctorCheck, finding: Finding) -> str:
        if check.feature == "reasoning" and "reasoning_tags" not in finding.repairs:
            return ""
        if check.dictated and finding.verdict != "broken":
            return ""
        return self._deployment.adapter.advice.get(check.feature, "")


def _finding(name: str, record: Record, problem: str) -> Finding:
    repairs = record.repairs.made
    if problem:
        return Finding(name, "broken", repairs, problem)
    return Finding(name, "repaired" if repairs else "works", repairs)


def _progress(text: str) -> None:
    text = harmless(text)  # It has a model's name, which a server may have listed.
    if sys.stderr.isatty():
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)
    elif text:
        print(text, file=sys.stderr, flush=True)


def _table(diagnosis: Diagnosis) -> str:
    lines = [
        f"{diagnosis.model}: {diagnosis.target} on {diagnosis.backend} ({diagnosis.type}), profile {diagnosis.profile}"
    ]
    for finding in diagnosis.findings:
        details = finding.problem or ", ".join(finding.repairs)
        lines.append(f"  {finding.check:20}{finding.verdict:10}{details}".rstrip())
    lines += dict.fromkeys(f"  Got round: {words[:200]}" for words in diagnosis.cured)
    lines += dict.fromkeys(f"  At the server: {finding.cure}" for finding in diagnosis.findings if finding.cure)
    return "\n".join(map(harmless, lines)) + "\n"
