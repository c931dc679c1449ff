"""Calls each API as a strict client would, and tells what came back in the same words for all three."""

import json
from dataclasses import dataclass, field

import anthropic
import openai
from anthropic.types import ErrorResponse, Message, RawMessageStreamEvent
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import BaseModel, TypeAdapter

from normalizers.codec import as_object
from tests.harness import DONE, HI, USAGE, WEATHER, chunk, raw, sse

SCHEMA = WEATHER["function"]["parameters"]
FUNCTION = {"type": "function", **WEATHER["function"]}
TOOL = {"name": "get_weather", "description": WEATHER["function"]["description"], "input_schema": SCHEMA}
PATHS = {"responses": "/v1/responses", "messages": "/v1/messages"}
LEAST = {"responses": {"input": "Hi."}, "messages": {"messages": HI, "max_tokens": 100}}
TOOLS = {"responses": [FUNCTION], "messages": [TOOL]}

_EVENTS = {"responses": TypeAdapter(ResponseStreamEvent), "messages": TypeAdapter(RawMessageStreamEvent)}
_WHOLE = {"responses": TypeAdapter(Response), "messages": TypeAdapter(Message)}
_ERROR = TypeAdapter(ErrorResponse)
_BEYOND_THE_SDK = {"frequency_penalty", "presence_penalty", "store"}  # The Open Responses specification requires them.


def strictly(kind, value):
    """The SDKs' models take any extra field, so those are looked for here."""
    waiting = [kind.validate_json(json.dumps(value), strict=True)]
    for node in waiting:
        if isinstance(node, BaseModel):
            allowed = _BEYOND_THE_SDK if isinstance(node, Response) else set()
            assert set(node.model_extra or ()) <= allowed, (type(node), node.model_extra)
            waiting += vars(node).values()
        elif isinstance(node, list):
            waiting += node
    return value


@dataclass
class Got:
    status: int
    headers: dict
    text: str
    events: list = field(default_factory=list)
    body: dict = None
    """A stream's is put together from its deltas."""
    error: dict = None

    @property
    def repairs(self):
        return self.headers.get("x-weir-repairs", "").replace(",", " ").split()

    @property
    def kinds(self):
        return [event["type"] for event in self.events]


def events_in(text):
    events = []
    for frame in text.split("\n\n"):
        if frame and not frame.startswith(":"):
            name, data = frame.splitlines()
            events.append(json.loads(data.removeprefix("data: ")))
            assert name == f"event: {events[-1]['type']}"
    return events


async def send(weir, path, body, headers=None, method="POST"):
    async with weir.http.request(method, weir.url + path, data=json.dumps(body), headers=headers) as response:
        got = Got(response.status, response.headers, (await response.read()).decode())
    if response.content_type == "text/event-stream":
        got.events = events_in(got.text)
    else:
        got.body = json.loads(got.text)
        got.error = got.body.get("error")
    return got


async def ask(weir, api, headers=None, **body):
    got = await send(weir, PATHS[api], {"model": "m", **LEAST[api], **body}, headers)
    if got.events:
        (_follow_response if api == "responses" else _follow_message)(got)
    elif got.status == 200:
        strictly(_WHOLE[api], got.body)
    elif api == "messages":
        strictly(_ERROR, got.body)
    else:
        assert list(got.error) == ["message", "type", "param", "code"]
    return got


def _follow_response(got):
    assert [event["sequence_number"] for event in got.events] == list(range(len(got.events)))
    assert got.kinds[:2] == ["response.created", "response.in_progress"]
    done, item, text = [], None, ""
    for event in got.events:
        typed = {name: value for name, value in event.items() if (event["type"], name) != ("error", "error")}
        kind = strictly(_EVENTS["responses"], typed)["type"]
        assert event.get("output_index", len(done)) == len(done)
        if kind == "response.output_item.added":
            assert item is None
            item, text = event["item"], ""
        elif kind.endswith(".delta"):
            assert event["item_id"] == item["id"]
            text += event["delta"]
        elif kind == "response.output_item.done":
            assert (event["item"]["id"], _words(event["item"])) == (item["id"], text)
            done, item = [*done, event["item"]], None
    got.body, got.error = event["response"], event["response"]["error"]
    assert kind == f"response.{got.body['status']}"
    assert got.error or (item is None and got.body["output"] == done)


def _words(item):
    if item["type"] == "tool_search_call":  # It has no deltas.
        return ""
    parts = item.get("summary") or item.get("content") or []
    return item.get("arguments") or item.get("input") or "".join(p.get("text") or p.get("refusal", "") for p in parts)


def _follow_message(got):
    block = None
    for event in got.events:
        if event["type"] == "ping":
            continue
        assert not got.error
        if event["type"] == "error":
            got.error = strictly(_ERROR, event)["error"]
            continue
        match strictly(_EVENTS["messages"], event)["type"]:
            case "message_start":
                assert got.body is None
                got.body = event["message"] | {"content": []}
            case "content_block_start":
                assert (block, event["index"]) == (None, len(got.body["content"]))
                got.body["content"].append(block := dict(event["content_block"]))
            case "content_block_delta":
                assert event["index"] == len(got.body["content"]) - 1
                ((name, text),) = ((name, text) for name, text in event["delta"].items() if name != "type")
                block[name] = block.get(name, "") + text
            case "content_block_stop":
                if (arguments := block.pop("partial_json", "")).endswith("}"):
                    block["input"] = json.loads(arguments)
                block = None
            case "message_delta":
                assert block is None
                got.body |= event["delta"] | {"usage": event["usage"]}
    assert got.error or got.kinds[-2:] == ["message_delta", "message_stop"]


def summarize(api, body):
    """Reasoning, text, calls and the ending, in chat's words."""
    if api == "messages":
        blocks = body["content"]
        calls = [(block["name"], block["input"]) for block in blocks if block["type"] == "tool_use"]
        ending = {"max_tokens": "length", "tool_use": "tool_calls", "refusal": "content_filter"}
        texts = ("".join(block.get(name, "") for block in blocks) for name in ("thinking", "text"))
        return *texts, calls, ending.get(body["stop_reason"], "stop")
    items = body["output"]
    calls = [(item["name"], whole(item["arguments"])) for item in items if item["type"] == "function_call"]
    texts = ("".join(_words(item) for item in items if item["type"] == kind) for kind in ("reasoning", "message"))
    reason = (body.get("incomplete_details") or {}).get("reason", "tool_calls" if calls else "stop")
    return *texts, calls, reason.replace("max_output_tokens", "length")


def whole(arguments):
    return as_object(arguments) or {}


def openai_sdk(weir, key="made-up"):
    return openai.AsyncOpenAI(base_url=f"{weir.url}/v1", api_key=key, max_retries=0)


def anthropic_sdk(weir, key="made-up"):
    return anthropic.AsyncAnthropic(base_url=weir.url, api_key=key, max_retries=0)


def call(index, arguments, name=""):
    named = {"id": f"call_{index}", "type": "function"} if name else {}
    function = {"arguments": arguments} | ({"name": name} if name else {})
    return chunk(tool_calls=[{"index": index, "function": function, **named}])


def streamed(*chunks, finish="stop", usage=USAGE):
    """weir reads a stream whether or not it asked for one."""
    return raw(chunk(role="assistant"), *chunks, chunk(finish), sse({"choices": [], "usage": usage}), DONE)


def as_text(name, **arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"
