"""The two routes at which clients of a LiteLLM proxy read about their models and their key. They change nothing."""

from aiohttp import web

from adapters.listing import context_length
from gateway.backends.catalog import Entry
from gateway.config.schema import Config
from gateway.config.values import hashed
from gateway.fronts.shared.naming import listed_models
from gateway.fronts.usage import own_key, usage_of
from gateway.http.call import HttpCall
from normalizers.codec import Json
from normalizers.errors import GatewayError

_DURATIONS = {"day": "1d", "month": "1mo"}


async def model_info(call: HttpCall) -> web.StreamResponse:
    return call.json({"data": [_described(entry, call.snapshot.config) for entry in await listed_models(call)]})


def _described(entry: Entry, config: Config) -> Json:
    """Which backend serves it is not the client's business. The price is that of its first target."""
    facts: Json = {"id": entry.name, "max_input_tokens": context_length(entry.card) or None}
    model = config.models.get(entry.name)
    price = model.targets[0].price if model else None
    if price:
        facts |= {"input_cost_per_token": price.input / 1e6, "output_cost_per_token": price.output / 1e6}
    return {"model_name": entry.name, "litellm_params": {"model": entry.name}, "model_info": facts}


async def key_info(call: HttpCall) -> web.StreamResponse:
    """`spend` is that of a budget in money, or else the month's."""
    key, asked = own_key(call), call.http.query.get("key")
    if asked and key.hash not in (hashed(asked), f"sha256:{asked}"):
        raise GatewayError(
            403, "A key can read only about itself. Leave `key` out.", code="invalid_api_key", param="key"
        )
    usage = await usage_of(call)
    info = {
        "key_alias": call.caller.name,
        "models": key.models,
        "expires": usage["limits"].get("expires"),
        "rpm_limit": key.requests_per_minute,
        "tpm_limit": key.tokens_per_minute,
        "max_parallel_requests": key.concurrency,
        "spend": usage["month"]["cost"],
        **dict.fromkeys(("max_budget", "budget_duration", "budget_reset_at")),
    }
    budget = usage["budget"]
    if budget and budget["unit"] == "money":
        info |= {"spend": budget["spent"], "max_budget": budget["limit"]}
        info |= {"budget_duration": _DURATIONS[budget["per"]], "budget_reset_at": budget["resets_at"]}
    return call.json({"key": key.hash.removeprefix("sha256:"), "info": info})
