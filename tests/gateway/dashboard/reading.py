"""What the dashboard's tests share."""

import json

ADMIN, USER = "admin-key-0123456789", "user-key-0123456789"
KEYS = {"ops": {"secret": ADMIN, "admin": True}, "app": {"secret": USER}}
CAPTURE = {"capture": True}
LEAKY = '<think>Hm.</think><tool_call>{"name": "get_weather", "arguments": {"city": "Oslo"}}</tool_call><|im_end|>'


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


async def data(weir, path, key=None, **query):
    url = f"{weir.admin_url}/ui/data/{path}"
    async with weir.http.get(url, params=query, headers=key and bearer(key)) as response:
        assert response.status == 200, await response.text()
        return json.loads(await response.read())


async def pair(rig, first, second, **config):
    """One model, `m`, that fails over from the backend `first` to `second`."""
    replies = {"first": first, "second": second}
    backends = {name: {"type": "vllm", "url": (await rig.backend(reply)).url} for name, reply in replies.items()}
    return await rig.gateway(backends=backends, models={"m": {"targets": [{"backend": b} for b in replies]}}, **config)
