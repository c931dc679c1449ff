"""`weir explain`: what weir makes of a model's targets, and why. It generates nothing."""

from adapters.registry import type_name
from gateway.backends.deployment import Deployment
from gateway.config.schema import Config
from gateway.service import Service
from normalizers.dialects.grammar import Call
from normalizers.needs import Need
from normalizers.request.kinds import ChatRequest


async def explain(config: Config, model: str) -> int:
    async with Service.running(config) as service:
        for deployment in service.snapshot.router.require(model).deployments:
            rows = await _rows(deployment)
            print(f"{deployment.model} on {deployment.backend.name} ({type_name(deployment.adapter)})")
            print("".join(f"  {name:16}{value}\n" for name, value in rows.items() if value))
    return 0


async def _rows(deployment: Deployment) -> dict[str, str]:
    await deployment.adapter.wait_until_up(patient=True)
    traits = await deployment.traits(ChatRequest({}))
    profile, findings = traits.profile, deployment.findings
    rows = {"profile": profile.name, "because": findings.why}
    if profile.closed:
        return rows | {"text repairs": "none but the client's stop strings"}
    prompted = Need.TOOLS_IN_PROMPT in traits.needs
    evidence = (
        "the server says so" if findings.takes_tools is not None else "the server does not say; weir learns from errors"
    )
    return rows | {
        "warning": "" if findings.answered else "the server did not answer, so only the model's name was used",
        "end tokens": " ".join(map(repr, profile.end_tokens + profile.soft_end_tokens)),
        "role headers": " ".join(map(repr, profile.headers + profile.bare_headers)),
        "reasoning": " ".join(repr(f"{block.opener}...{block.closers[0]}") for block in profile.thinking),
        "template opens": repr(traits.opened.opener) if traits.opened else "",
        "dialects": ", ".join(dict.fromkeys(dialect.name for dialect in profile.dialects)),
        "tools": f"{'written into the prompt by weir' if prompted else 'left to the server'} ({evidence})",
        "a call": repr(profile.dialects[0].write([Call("get_weather", {"city": "Oslo"})])),
        "needs": ", ".join(sorted(map(str, traits.needs))),
    }
