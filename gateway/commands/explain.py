"""`weir explain`: what weir makes of a model's targets, and why. It generates nothing."""

from collections.abc import Iterable, Sequence

from adapters.registry import type_name
from gateway.backends.deployment import Deployment
from gateway.config.schema import Config
from gateway.service import Service
from normalizers.dialects.grammar import Call
from normalizers.errors import quoted
from normalizers.needs import Need, Needs
from normalizers.profiles.profile import Thinking
from normalizers.profiles.template.format import TemplateFormat
from normalizers.request.kinds import ChatRequest

_EXAMPLE = [Call("get_weather", {"city": "Oslo"})]


async def explain(config: Config, model: str) -> int:
    async with Service.running(config) as service:
        for deployment in service.snapshot.router.require(model).deployments:
            rows = await _rows(deployment)
            print(f"{deployment.model} on {deployment.backend.name} ({type_name(deployment.adapter)})")
            print("".join(f"  {name:16}{value}\n" for name, value in rows.items() if value))
    return 0


async def _warning(deployment: Deployment) -> str:
    if not deployment.findings.answered:
        return "the server did not answer, so only the model's name was used"
    if not deployment.adapter.self_hosted:
        return ""  # A host may serve names that it does not list.
    names, model = await deployment.adapter.models(), deployment.model
    if not names or model in names or f"{model}:latest" in names:
        return ""
    return f"the server does not list {quoted(model)}; it lists {', '.join(map(quoted, names[:10]))}"


def _learned(learned: TemplateFormat | None) -> str:
    if learned is None:
        return "nothing, since the server rendered no conversation"
    found: dict[str, Sequence[str]] = {
        "calls": [dialect.write(_EXAMPLE) for dialect in learned.dialects[:1]],
        "reasoning": [_shown(learned.thinking)] if learned.thinking else [],
        "headers": learned.headers + learned.bare_headers,
        "sections": learned.sections,
        "end of turn": [learned.end_token, learned.soft_end_token],
        "a result": [learned.result],
    }
    lines = [f"{what} {_listed(texts)}" for what, texts in found.items() if any(texts)]
    return f"\n{'':18}".join(lines) or "no markup"


def _listed(texts: Iterable[str]) -> str:
    return " ".join(repr(text) for text in texts if text)


def _shown(block: Thinking) -> str:
    return f"{block.opener}...{block.closers[0]}"


def _tools(deployment: Deployment, needs: Needs) -> str:
    if Need.TOOLS_IN_PROMPT in needs:
        way = "written into the prompt by weir"
    elif Need.BYPASS_PARSER in needs:
        way = "rendered by the server's template, and the calls read by weir"
    else:
        way = "left to the server"
    if deployment.findings.takes_tools is None:
        return f"{way} (the server does not say; weir learns from errors)"
    return f"{way} (the server says so)"


async def _rows(deployment: Deployment) -> dict[str, str]:
    await deployment.adapter.wait_until_up(patient=True)
    await deployment.traits(ChatRequest({}))
    if deployment.findings.template:
        await deployment.findings.template.wait(patient=True)
    traits = await deployment.traits(ChatRequest({}))
    profile, findings = traits.profile, deployment.findings
    rows = {"profile": profile.name, "because": findings.why, "warning": await _warning(deployment)}
    if profile.closed:
        return rows | {"text repairs": "none but the client's stop strings"}
    return rows | {
        "from template": _learned(findings.template.learned) if findings.template else "",
        "end tokens": _listed(profile.end_tokens + profile.soft_end_tokens),
        "role headers": _listed(profile.headers + profile.bare_headers),
        "sections": _listed(profile.sections),
        "reasoning": _listed(map(_shown, profile.thinking)),
        "template opens": repr(traits.opened.opener) if traits.opened else "",
        "dialects": ", ".join(dict.fromkeys(dialect.name for dialect in profile.dialects)),
        "tools": _tools(deployment, traits.needs),
        "a call": repr(profile.dialects[0].write(_EXAMPLE)),
        "needs": ", ".join(sorted(map(str, traits.needs))),
    }
