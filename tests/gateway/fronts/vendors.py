"""Replies in the fronts' own protocols, with fields that weir does not know."""

from tests.adapters.hosted.vendors import claude_event, either

TEXT = {"type": "output_text", "text": "Hello.", "annotations": []}


def response(name):
    output = [
        {"type": "reasoning", "id": f"rs_{name}", "summary": []},
        {"type": "message", "id": f"msg_{name}", "role": "assistant", "status": "completed", "content": [TEXT]},
    ]
    usage = {"input_tokens": 11, "output_tokens": 7, "input_tokens_details": {"cached_tokens": 4}}
    return {"id": f"resp_{name}", "status": "completed", "model": "theirs", "output": output, "usage": usage, "new": 1}


def response_frames(name):
    whole = response(name)
    events = [
        ("created", {"response": whole | {"status": "in_progress", "output": [], "usage": None}}),
        ("output_item.added", {"output_index": 0, "item": whole["output"][1] | {"content": []}}),
        ("output_text.delta", {"output_index": 0, "delta": "Hello."}),
        ("novelty", {}),
        ("completed", {"response": whole}),
    ]
    return [claude_event(f"response.{kind}", sequence_number=at, **fields) for at, (kind, fields) in enumerate(events)]


def responds(name):
    return either(response(name), response_frames(name))


_COUNTS = {"input_tokens": 7, "cache_read_input_tokens": 4, "output_tokens": 7}
_MESSAGE = {"id": "msg_1", "type": "message", "model": "theirs", "content": [], "usage": _COUNTS, "new": 1}
WHOLE = {
    "responses": response("1"),
    "messages": _MESSAGE | {"content": [{"type": "text", "text": "Hello."}], "stop_reason": "end_turn"},
}
FRAMES = {
    "responses": response_frames("1"),
    "messages": [
        claude_event("message_start", message=_MESSAGE),
        claude_event("content_block_start", index=0, content_block={"type": "text", "text": ""}),
        claude_event("content_block_delta", index=0, delta={"type": "text_delta", "text": "Hello."}),
        claude_event("ping"),
        claude_event("message_delta", delta={"stop_reason": "end_turn"}, usage={"output_tokens": 7}),
        claude_event("message_stop"),
    ],
}
"""The third is the first with words."""
_FAILED = response("1") | {"status": "failed", "error": {"code": "server_error", "message": "Overloaded"}}
FAILURES = {
    "responses": claude_event("error", code="server_error", message="Overloaded")
    + claude_event("response.failed", response=_FAILED),
    "messages": claude_event("error", error={"type": "overloaded_error", "message": "Overloaded"}),
}
KINDS = {"responses": "openai", "messages": "anthropic"}
SECRET = "vendor-0123456789abcdef"
ANN, BOB = ({"x-api-key": f"{name}-made-up-0123456789abcdef"} for name in ("ann", "bob"))
KEYS = {"ann": {"secret": ANN["x-api-key"]}, "bob": {"secret": BOB["x-api-key"]}}


async def mixed(rig, api, *replies, others=(), **config):
    """Models on the vendor (`m`), on an open model (`open`), and on both in either order."""
    vendor, other = await rig.backend(*(replies or [either(WHOLE[api], FRAMES[api])])), await rig.backend(*others)
    first, second = {"backend": "vendor", "model": "theirs"}, {"backend": "other", "model": "Qwen/Qwen3-8B"}
    orders = {"m": [first], "open": [second], "vendor-first": [first, second], "open-first": [second, first]}
    weir = await rig.gateway(
        backends={
            "vendor": {"type": KINDS[api], "url": vendor.url, "api_key": SECRET, "relay": True},
            "other": {"type": "vllm", "url": other.url},
        },
        models={name: {"targets": targets} for name, targets in orders.items()},
        **config,
    )
    return weir, vendor, other
