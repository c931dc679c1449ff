"""What the dashboard's tests share."""

import json

from gateway.config import load

ADMIN, USER = "admin-key-0123456789", "user-key-0123456789"
KEYS = {"ops": {"secret": ADMIN, "admin": True}, "app": {"secret": USER}}
NONE = "\N{EN DASH}"
CAPTURE = {"capture": True}
LEAKY = '<think>Hm.</think><tool_call>{"name": "get_weather", "arguments": {"city": "Oslo"}}</tool_call><|im_end|>'


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


async def data(weir, path, key=None, **query):
    url = f"{weir.admin_url}/ui/data/{path}"
    async with weir.http.get(url, params=query, headers=key and bearer(key)) as response:
        assert response.status == 200, await response.text()
        return json.loads(await response.read())


def numbers(weir):
    """Of the requests so far, in the order that they arrived."""
    journal = weir.service.telemetry.journal
    return sorted(entry.number for entry in [*journal.ended(), *journal.in_flight()])


async def detail(weir, nth=1, key=None):
    return await data(weir, f"requests/{numbers(weir)[nth - 1]}", key)


async def bodies(weir, nth=1, key=None):
    return await data(weir, f"wire/{numbers(weir)[nth - 1]}", key)


def page_of(weir, nth=1):
    return f"{weir.admin_url}/ui#/requests/{numbers(weir)[nth - 1]}"


def reconfigure(weir, models=("m",), **config):
    """A reload, for a gateway from `rig.weir`."""
    backends = {"b": {"type": "vllm", "url": weir.backend.url}}
    models = {name: {"targets": [{"backend": "b"}]} for name in models}
    weir.service.load(load.from_data({"backends": backends, "models": models, **config}))


async def pair(rig, first, second, **config):
    """One model, `m`, that fails over from the backend `first` to `second`."""
    replies = {"first": first, "second": second}
    backends = {name: {"type": "vllm", "url": (await rig.backend(reply)).url} for name, reply in replies.items()}
    return await rig.gateway(backends=backends, models={"m": {"targets": [{"backend": b} for b in replies]}}, **config)
