"""`weir doctor`: sends each target a few small requests, by the path that a client's would take."""

import json
import sys
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Literal

from adapters.registry import type_name
from gateway.backends.deployment import Deployment
from gateway.commands.checks import CHECKS, DoctorCheck
from gateway.config.schema import Config
from gateway.fronts.openai.bodies import reply_body
from gateway.record import Record
from gateway.service import Service
from gateway.serving.failover import Result
from gateway.serving.operations.base import Operation
from gateway.serving.operations.embed import Embed
from gateway.serving.operations.generate import Generate
from gateway.serving.reply import CollectedReply
from gateway.serving.serve import serve
from normalizers.errors import GatewayError
from normalizers.repairs import Repairs
from normalizers.request.kinds import ChatRequest, EmbeddingRequest

_SHORT, _ROOM_TO_ANSWER, _ROOM_TO_THINK = 16, 96, 2048
_FATAL = (
    "backend_unreachable",
    "backend_timeout",
    "backend_unauthorized",
    "backend_not_found",
    "model_not_found",
    "engine_unavailable",
)


@dataclass
class Finding:
    check: str
    verdict: Literal["works", "repaired", "broken"]
    repairs: list[str]
    problem: str
    cure: str


@dataclass
class Diagnosis:
    model: str
    backend: str
    target: str
    type: str = ""
    profile: str = ""
    findings: list[Finding] = field(default_factory=list)


async def doctor(config: Config, models: list[str], as_json: bool) -> int:
    diagnoses = []
    async with Service.running(config) as service:
        if not (models := models or await service.snapshot.router.model_names()):
            raise GatewayError(502, "The backend cannot be reached, or lists no models. Check its URL and its key.")
        for model in models:
            for deployment in service.snapshot.router.require(model).deployments:
                diagnoses.append(await _examine(service, model, deployment))
                if not as_json:
                    print(_table(diagnoses[-1]), flush=True)
    if as_json:
        print(json.dumps(list(map(asdict, diagnoses)), indent=2))
    return int(any(finding.verdict == "broken" for diagnosis in diagnoses for finding in diagnosis.findings))


async def _examine(service: Service, model: str, deployment: Deployment) -> Diagnosis:
    diagnosis = Diagnosis(model, deployment.backend.name, deployment.model)
    thinks = False
    for number, check in enumerate(CHECKS, 1):
        _progress(f"{model}: {check.name} ({number} of {len(CHECKS)})")
        room = (_ROOM_TO_THINK if thinks else _ROOM_TO_ANSWER) if check.needs_answer else _SHORT
        record, fatal = Record("doctor", Repairs({})), False
        body = {"model": model, "temperature": 0, "max_completion_tokens": room} | check.body
        operation = Generate(ChatRequest(body))
        try:
            events = await _ask(service, deployment, operation, record)
            choice = reply_body(operation.request, events)["choices"][0]
            problem, thinks = check.fault(choice), thinks or "reasoning_content" in choice["message"]
        except GatewayError as error:
            if number == 1 and error.code not in _FATAL and (finding := await _embeds(service, model, deployment)):
                diagnosis.findings.append(finding)
                break
            problem, fatal = error.message, error.code in _FATAL
        diagnosis.findings.append(_finding(check, record.repairs.made, problem, deployment, fatal))
        if fatal:
            break
    _progress("")
    diagnosis.type, diagnosis.profile = type_name(deployment.adapter), deployment.findings.profile.name
    return diagnosis


async def _ask(service: Service, deployment: Deployment, operation: Operation[Result], record: Record) -> Result:
    """Neither another target nor the cache may stand in for this one."""
    context = service.context(record)
    context.pinned, context.may_cache = deployment, False
    reply = CollectedReply[Result]()
    await serve(context, operation, reply)
    return reply.result


async def _embeds(service: Service, model: str, deployment: Deployment) -> Finding | None:
    """A model that cannot chat may be for embeddings."""
    record = Record("doctor", Repairs({}))
    with suppress(GatewayError):
        await _ask(service, deployment, Embed(EmbeddingRequest({"model": model, "input": "Hello."})), record)
        return Finding("embeddings", "repaired" if record.repairs.made else "works", record.repairs.made, "", "")
    return None


def _finding(check: DoctorCheck, repairs: list[str], problem: str, deployment: Deployment, fatal: bool) -> Finding:
    verdict: Literal["works", "repaired", "broken"] = "broken" if problem else "repaired" if repairs else "works"
    relevant = verdict != "works" and not fatal and (check.feature != "reasoning" or "reasoning_tags" in repairs)
    return Finding(
        check.name, verdict, repairs, problem, deployment.adapter.advice.get(check.feature, "") if relevant else ""
    )


def _progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)
    elif text:
        print(text, file=sys.stderr, flush=True)


def _table(diagnosis: Diagnosis) -> str:
    lines = [
        f"{diagnosis.model}: {diagnosis.target} on {diagnosis.backend} ({diagnosis.type}), profile {diagnosis.profile}"
    ]
    for finding in diagnosis.findings:
        details = "".join(char if char.isprintable() else " " for char in finding.problem) or ", ".join(finding.repairs)
        lines.append(f"  {finding.check:20}{finding.verdict:10}{details}".rstrip())
    lines += dict.fromkeys(f"  At the server: {finding.cure}" for finding in diagnosis.findings if finding.cure)
    return "\n".join(lines) + "\n"
