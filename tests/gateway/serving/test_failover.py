"""The order in which a model's targets are asked."""

import pytest

from tests.harness import fail, say

DOWN, MISTAKE, BAD_KEY = fail(503, "Down."), fail(400, "No."), fail(401, "Who?")


@pytest.mark.parametrize(
    ("replies", "asked", "status"),
    [
        ({"a": DOWN, "b": say("Hi."), "c": DOWN}, "ab", 200),
        ({"a": DOWN, "b": DOWN, "c": DOWN}, "abccc", 503),
        ({"a": BAD_KEY, "b": BAD_KEY, "c": BAD_KEY}, "abc", 502),
        ({"a": MISTAKE, "b": say("Hi.")}, "a", 400),
        ({"a": DOWN, "b": MISTAKE, "c": say("Hi.")}, "ab", 400),
    ],
    ids=["the next answers", "only the last is retried", "no retry helps", "a mistake", "a mistake seen late"],
)
async def test_the_order_of_attempts(rig, replies, asked, status):
    order = []

    def noting(name):
        async def reply(request, body):
            order.append(name)
            return await replies[name](request, body)

        return reply

    backends = {name: {"type": "vllm", "url": (await rig.backend(noting(name))).url} for name in replies}
    weir = await rig.gateway(backends=backends, models={"m": {"targets": [{"backend": name} for name in replies]}})
    assert ((await weir.chat()).status, "".join(order)) == (status, asked)
