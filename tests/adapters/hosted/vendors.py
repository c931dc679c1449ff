"""Each vendor's way of giving one reply, streamed or not, and a gateway in front of it."""

import base64
import json
import struct
from collections.abc import Callable
from dataclasses import dataclass
from zlib import crc32

from tests.adapters.hosted import validators
from tests.harness import DONE, USAGE, chunk, raw, sse

KEY = "key-0123456789abcdef"
PIXELS = "iVBORw0KGgo="
IMAGE = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PIXELS}"}}
PDF = {"type": "file", "file": {"filename": "report.v2.pdf", "file_data": "data:application/pdf;base64,JVBERi0="}}
THOUGHT = "Two cities, two calls."
CITIES = [{"city": "Oslo"}, {"city": "Lima"}]


def signature(vendor):
    return base64.b64encode(f"signed by {vendor}".encode()).decode()


def user(*content):
    return {"role": "user", "content": [{"type": "text", "text": c} if isinstance(c, str) else c for c in content]}


def called(*ids, **fields):
    function = {"name": "get_weather", "arguments": '{"city": "Oslo"}'}
    calls = [{"id": call, "type": "function", "function": function} for call in ids]
    return {"role": "assistant", "content": None, "tool_calls": calls, **fields}


def result(call, content="Sunny."):
    return {"role": "tool", "tool_call_id": call, "content": content}


def either(whole, frames):
    """Gives the form that the request asks for."""

    async def reply(request, body):
        streamed = body.get("stream") or "stream" in request.path.rpartition("/")[2]
        return await raw(*(frames if streamed else [json.dumps(whole).encode()]))(request, body)

    return reply


def claude_event(kind, **fields):
    return f"event: {kind}\n".encode() + sse({"type": kind, **fields})


def claude_frames(blocks, reason, **ending):
    counts = {"input_tokens": 5, "cache_read_input_tokens": 4, "cache_creation_input_tokens": 2, "output_tokens": 1}
    frames = [claude_event("message_start", message={"content": [], "usage": counts}), claude_event("ping")]
    for index, block in enumerate(blocks):
        opening = block | {name: "" for name in ("text", "thinking", "signature") if name in block}
        deltas = [{"type": f"{name}_delta", name: block[name]} for name in opening if opening[name] == ""]
        if "input" in block:
            opening["input"], text = {}, json.dumps(block["input"]) if block["input"] else ""
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in (text[:4], text[4:])]
        frames.append(claude_event("content_block_start", index=index, content_block=opening))
        frames += [claude_event("content_block_delta", index=index, delta=delta) for delta in deltas]
        frames.append(claude_event("content_block_stop", index=index))
    last = claude_event("message_delta", delta={"stop_reason": reason, **ending}, usage={"output_tokens": 7})
    return [*frames, last, claude_event("message_stop")]


def claude(blocks, reason="end_turn", **ending):
    usage = {"input_tokens": 5, "cache_read_input_tokens": 4, "cache_creation_input_tokens": 2, "output_tokens": 7}
    whole = {"type": "message", "content": blocks, "stop_reason": reason, "usage": usage, **ending}
    return either(whole, claude_frames(blocks, reason, **ending))


def gemini_frames(parts, reason):
    early = [{"candidates": [{"content": {"parts": [p]}}], "usageMetadata": {"promptTokenCount": 2}} for p in parts]
    return [sse(each).replace(b"\n", b"\r\n") for each in (*early, _gemini_chunk([], reason))]


def _gemini_chunk(parts, reason):
    counts = {"promptTokenCount": 11, "cachedContentTokenCount": 4, "candidatesTokenCount": 4, "thoughtsTokenCount": 3}
    return {"candidates": [{"content": {"parts": parts}, "finishReason": reason}], "usageMetadata": counts}


def gemini(parts, reason="STOP"):
    return either(_gemini_chunk(parts, reason), gemini_frames(parts, reason))


def aws_event(name, payload, kind="event"):
    fields = {f":{kind}-type": name, ":message-type": kind}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in fields.items()
    )
    body = json.dumps(payload).encode()
    message = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    message += struct.pack(">I", crc32(message)) + headers + body
    return message + struct.pack(">I", crc32(message))


_AWS_USAGE = {"inputTokens": 5, "cacheReadInputTokens": 4, "cacheWriteInputTokens": 2, "outputTokens": 7}


def converse_frames(blocks, reason):
    frames = [aws_event("messageStart", {"role": "assistant"})]
    for index, block in enumerate(blocks):
        place, deltas = {"contentBlockIndex": index}, [block]
        if call := block.get("toolUse"):
            start = {"toolUse": validators.without(call, "input")}
            frames.append(aws_event("contentBlockStart", place | {"start": start}))
            deltas = [{"toolUse": {"input": json.dumps(call["input"]) if call["input"] else ""}}]
        elif thought := block.get("reasoningContent", {}).get("reasoningText"):
            deltas = [{"reasoningContent": {name: value}} for name, value in thought.items()]
        frames += [aws_event("contentBlockDelta", place | {"delta": delta}) for delta in deltas]
        frames.append(aws_event("contentBlockStop", place))
    return [*frames, aws_event("messageStop", {"stopReason": reason}), aws_event("metadata", {"usage": _AWS_USAGE})]


def converse(blocks, reason="end_turn"):
    whole = {"output": {"message": {"content": blocks}}, "stopReason": reason, "usage": _AWS_USAGE}
    return either(whole, converse_frames(blocks, reason))


def compatible(ids=(), text=None, on_call=None, **fields):
    calls = [
        {"id": call, "type": "function", "function": {"name": "get_weather", "arguments": json.dumps(city)}}
        for call, city in zip(ids, CITIES, strict=False)
    ]
    calls[:1] = [call | (on_call or {}) for call in calls[:1]]
    finish, message = "tool_calls" if calls else "stop", {"role": "assistant", "content": text, **fields}
    whole = {"choices": [{"message": message | {"tool_calls": calls}, "finish_reason": finish}], "usage": USAGE}
    deltas = [chunk(tool_calls=[call | {"index": at}]) for at, call in enumerate(calls)]
    return either(whole, [chunk(**message), *deltas, chunk(finish), sse({"choices": [], "usage": USAGE}), DONE])


def response_frames(response):
    def event(kind, **fields):
        return f"event: response.{kind}\n".encode() + sse({"type": f"response.{kind}", **fields})

    frames = [event("created", response=response | {"output": [], "status": "in_progress", "usage": None})]
    for index, item in enumerate(response["output"]):
        blanks = {"content": [], "arguments": "", "input": "", "encrypted_content": "unfinished"}
        frames.append(event("output_item.added", output_index=index, item=item | validators.only(blanks, item)))
        texts = [("output_text", part["text"]) for part in item.get("content", ())]
        texts += [("function_call_arguments", item.get("arguments")), ("custom_tool_call_input", item.get("input"))]
        for kind, text in texts:
            frames += [event(f"{kind}.delta", output_index=index, delta=char) for char in text or ""]
        frames.append(event("output_item.done", output_index=index, item=item))
    return [*frames, event(response["status"], response=response)]


def response(*items, status="completed", **fields):
    usage = {"input_tokens": 11, "output_tokens": 7, "output_tokens_details": {"reasoning_tokens": 3}}
    whole = {"id": "resp_1", "object": "response", "status": status, "output": items, "usage": usage, **fields}
    return either(whole, response_frames(whole))


def said(text, **fields):
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}], **fields}


def ollama(**message):
    line = {"message": message, "done": True, "prompt_eval_count": 11, "eval_count": 7}
    return either(line, [json.dumps(line).encode() + b"\n"])


CLAUDE_CALLS = [
    {"type": "thinking", "thinking": THOUGHT, "signature": signature("anthropic")},
    {"type": "redacted_thinking", "data": "hidden"},
    *({"type": "tool_use", "id": f"toolu_{c['city']}", "name": "get_weather", "input": c} for c in CITIES),
]
GEMINI_CALLS = [
    {"text": THOUGHT, "thought": True},
    {"functionCall": {"name": "get_weather", "args": CITIES[0]}, "thoughtSignature": signature("gemini")},
    {"functionCall": {"name": "get_weather", "args": CITIES[1]}},
]
CONVERSE_CALLS = [
    {"reasoningContent": {"reasoningText": {"text": THOUGHT, "signature": signature("bedrock")}}},
    *({"toolUse": {"toolUseId": f"tooluse.{c['city']}", "name": "get_weather", "input": c}} for c in CITIES),
]


@dataclass
class Vendor:
    model: str
    calls: Callable
    """Two calls of `get_weather`, signed if the vendor signs."""
    says: Callable
    check: Callable


def _host(model, calls, check=lambda body: validators.openai(_plain(body))):
    return Vendor(model, calls, compatible(text="Done."), check)


def _plain(body):
    """Without the fields that compatible hosts add to OpenAI's."""
    own = ("reasoning", "reasoning_content", "reasoning_details", "extra_content")
    messages = [validators.without(message, *own) for message in body["messages"]]
    for message in messages:
        if "tool_calls" in message:
            message["tool_calls"] = [validators.without(c, *own) | {"id": c["id"][-40:]} for c in message["tool_calls"]]
        elif "tool_call_id" in message:
            message["tool_call_id"] = message["tool_call_id"][-40:]
    return body | {"messages": messages}


def _mistral(body):
    validators.openai(body)
    ids = [call["id"] for message in body["messages"] for call in message.get("tool_calls", ())]
    assert all(len(call) == 9 and call.isalnum() for call in ids)
    assert "stream_options" not in body


_DETAILS = [{"type": "reasoning.encrypted", "data": signature("openrouter"), "index": 0}]
_GOOGLE = {"extra_content": {"google": {"thought_signature": signature("gemini-openai")}}}
VENDORS = {
    "anthropic": Vendor(
        "claude-sonnet-4-5",
        claude(CLAUDE_CALLS, "tool_use"),
        claude([{"type": "text", "text": "Done."}]),
        validators.anthropic,
    ),
    "gemini": Vendor("gemini-3-flash-preview", gemini(GEMINI_CALLS), gemini([{"text": "Done."}]), validators.gemini),
    "bedrock": Vendor(
        "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
        converse(CONVERSE_CALLS, "tool_use"),
        converse([{"text": "Done."}]),
        validators.bedrock,
    ),
    "ollama": Vendor(
        "qwen2.5:7b",
        ollama(tool_calls=[{"function": {"name": "get_weather", "arguments": city}} for city in CITIES]),
        ollama(content="Done."),
        validators.ollama,
    ),
    "vllm": _host("Qwen/Qwen2.5-7B-Instruct", compatible([f"chatcmpl-tool-{'0' * 31}{n}" for n in (1, 2)])),
    "azure": _host("gpt-4o", compatible(["call_1", "call_2"]), validators.openai),
    "mistral": _host("mistral-large-latest", compatible(["abcdefgh1", "abcdefgh2"]), _mistral),
    "deepseek": _host("deepseek-chat", compatible(["call_00", "call_01"], reasoning_content=THOUGHT)),
    "openrouter": _host(
        "google/gemini-3-pro", compatible(["functions.w:0", "functions.w:1"], reasoning_details=_DETAILS)
    ),
    "gemini-openai": _host("gemini-3-pro-preview", compatible(["call-1", "call-2"], on_call=_GOOGLE)),
}
TRANSLATED = ("anthropic", "gemini", "bedrock")


async def through(rig, kind, *replies, model=None, settings=None, **config):
    """A gateway whose model `m` is on a scripted backend of this type."""
    vendor, settings = VENDORS.get(kind, VENDORS["azure"]), {"api_key": KEY, **(settings or {})}
    return await rig.weir(
        *(replies or [vendor.says]), kind=kind, model=model or vendor.model, settings=settings, **config
    )


async def sent(rig, kind, model=None, **body):
    """What the backend got for a request, after its validator has seen it, and the repairs."""
    client = await through(rig, kind, VENDORS[kind].calls if "tools" in body else VENDORS[kind].says, model=model)
    reply = await client.chat(**body)
    assert reply.status == 200, reply.error
    VENDORS[kind].check(client.backend.body)
    return client.backend.body, reply.repairs
