"""How the Responses and Messages fronts' work grows with ten times the input. It exits with 1 past 30 times."""

import gc
import sys
import time

from gateway.fronts.messages import request as messages
from gateway.fronts.messages.reply import MessageWriter
from gateway.fronts.responses import request as responses
from gateway.fronts.responses.reply import ResponseWriter
from gateway.fronts.shared.field import JsonField
from normalizers.events import CallDelta, Finish, Reasoning, Text
from tests.gateway.fronts.apis import FUNCTION, LEAST, PATHS, TOOL
from tests.gateway.fronts.samples import RICH


def _decoded(api, body):
    if api == "messages":
        return MessageWriter(messages.decode(body).request())
    builder, tools = responses.decode(body, list(JsonField(body["input"], "input")))
    return ResponseWriter(builder.request(), body, tools, may_be_relayed=False)


def _read(api, size):
    name, tool = ("input", FUNCTION) if api == "responses" else ("messages", TOOL)
    _decoded(api, RICH[api] | {name: RICH[api][name] * size, "tools": [tool | {"name": f"t{n}"} for n in range(size)]})


def _write(api, size):
    writer = _decoded(api, RICH[api] | LEAST["messages"] | {"stream": True})
    events = [
        *[Text(0, "a" * 200)] * size,
        CallDelta(0, 0, "a", "get_weather", '{"city": ['),
        *[CallDelta(0, 0, arguments=f'"{"a" * 200}",'), Text(0, "a"), Reasoning(0, "b")] * size,
        CallDelta(0, 0, arguments="1]}"),
    ]
    for event in events:
        writer.encode([event])
    writer.close([Finish(0, "tool_calls")])


def _seconds(work, api, size):
    gc.disable()
    try:
        began = time.thread_time()
        work(api, size)
        return time.thread_time() - began
    finally:
        gc.enable()


def main():
    worst = 0
    for api in PATHS:
        for name, work in (("request", _read), ("reply", _write)):
            small, large = (min(_seconds(work, api, size) for _ in range(3)) for size in (300, 3000))
            print(f"{api:10}{name:8}{large / small:5.1f} times")
            worst = max(worst, large / small)
    return worst > 30


if __name__ == "__main__":
    sys.exit(main())
