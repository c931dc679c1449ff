"""Which model a request is for: the one in its path, its body or its query, or else the only one."""

from adapters.listing import DEFAULT_TAG
from gateway.backends.catalog import Entry
from gateway.backends.routing import unknown_model
from gateway.http.call import HttpCall
from normalizers.codec import Json
from normalizers.errors import invalid, quoted

_MOST_SHOWN = 5


async def named_body(call: HttpCall) -> Json:
    return await with_model(call, await call.body())


async def with_model(call: HttpCall, body: Json) -> Json:
    """The body, naming its model."""
    model = call.model or body.get("model")
    if model in (None, ""):
        model = call.http.query.get("model") or await _only_model(call)
    if isinstance(model, str):
        await call.snapshot.catalog.look_for(model)
    return body if body.get("model") is model else body | {"model": model}


async def _only_model(call: HttpCall) -> str:
    names = await call.snapshot.catalog.base_models(call.caller.may_use)
    if len(names) == 1:
        return names[0]
    shown = ", ".join(map(quoted, names[:_MOST_SHOWN]))
    why = f"there are several to choose from, such as {shown}" if names else "no backend lists one"
    raise invalid("model", f"`model` is required: {why}.", "missing_required_parameter")


async def listed_models(call: HttpCall) -> list[Entry]:
    return await call.snapshot.catalog.entries(call.caller.may_use)


async def listed_model(call: HttpCall, name: str) -> Entry:
    cards = dict(await listed_models(call))
    for listed in (name, name + DEFAULT_TAG):
        if listed in cards:
            return Entry(name, cards[listed])
    raise unknown_model(name, list(cards))
