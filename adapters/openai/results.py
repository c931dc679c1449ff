"""Chat Completions reads images and files only from the user. In a tool's result it refuses or ignores them."""

from normalizers.codec import Json
from normalizers.request.history import Messages

_MEDIA = ("image_url", "file", "input_audio")


def media_after_results(messages: Messages) -> Messages:
    """The media of a turn's results move to a user message after the last of those results."""
    fitted: Messages = []
    moved: list[Json] = []
    for message in messages:
        if moved and message["role"] != "tool":
            fitted.append({"role": "user", "content": moved})
            moved = []
        parts = message.get("content")
        if message["role"] == "tool" and isinstance(parts, list) and any(part["type"] in _MEDIA for part in parts):
            moved.append({"type": "text", "text": f"From the result of the call {message['tool_call_id']}:"})
            moved += [part for part in parts if part["type"] in _MEDIA]
            kept = [part for part in parts if part["type"] not in _MEDIA]
            message = message | {"content": kept or "(The attachment follows.)"}
        fitted.append(message)
    if moved:
        fitted.append({"role": "user", "content": moved})
    return fitted
