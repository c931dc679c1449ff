"""`weir replay`: a recording, before and after repair."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from adapters.replay.files import UnusableError, read
from gateway.commands.review import review
from gateway.commands.terminal import harmless
from normalizers.codec import Json, show
from normalizers.errors import GatewayError
from normalizers.request.history import calls_of
from normalizers.request.kinds import text_of, tool_name

Row = tuple[str, object]

_LABEL = 12
_LONGEST = 600
"""Of a prompt's texts and a raw body. What the model said is shown whole."""


async def replay(file: Path, as_json: bool) -> int:
    try:
        found = await review(file, read(file))
    except (UnusableError, GatewayError) as error:
        print(harmless(f"{file} {error}." if isinstance(error, UnusableError) else str(error)), file=sys.stderr)
        return 2
    print(json.dumps(found, indent=2) if as_json else "\n\n".join(_sections(found)))
    return 0


def _sections(found: Json) -> Iterator[str]:
    title = ", ".join(filter(None, [found["operation"], found["time"], found["request_id"]]))
    yield _section(f"Request ({title})", _request(found["request"], found["operation"] == "chat"))
    for number, attempt in enumerate(found["before"], 1):
        which = f", attempt {number} of {len(found['before'])}" if found["before"][1:] else ""
        yield _section(f"Before repair{which}", _before(attempt))
    if found["after"]:
        yield _section(f"After repair (profile {found['profile']})", _after(found))
    else:
        yield "It was relayed untranslated, so weir repairs nothing in it."


def _request(body: Json, chat: bool) -> Iterator[Row]:
    yield "model", body["model"]
    yield "tools", chat and ", ".join(map(tool_name, body.get("tools") or ()))
    shown = ("model", "messages", "prompt", "input", "tools")
    yield "options", _short(" ".join(f"{name}={show(value)}" for name, value in body.items() if name not in shown))
    yield from ((name, _short(body[name])) for name in ("prompt", "input") if name in body)
    yield from _conversation(body["messages"] if chat else [])


def _conversation(messages: list[Json]) -> Iterator[Row]:
    for message in messages:
        yield message["role"], _short(text_of(message.get("content")))
        for call in calls_of(message):
            yield "call", _short(f"{tool_name(call)} {(call.get('function') or {}).get('arguments') or ''}")


def _before(attempt: Json) -> Iterator[Row]:
    backend = f" ({attempt['backend']})" if attempt["backend"] else ""
    yield "server", f"{attempt['model']} on {attempt['type']}{backend}"
    chunks = "1 chunk" if attempt["chunks"] == 1 else f"{attempt['chunks']} chunks"
    yield "answer", f"status {attempt['status']}, {chunks}, {attempt['end']}" if attempt["status"] else "none"
    yield from _choices(attempt["choices"], "raw_finish_reason")
    yield "body", _short(attempt.get("body", ""))
    yield "failure", attempt["error"]


def _after(found: Json) -> Iterator[Row]:
    after, then = found["after"], found["before"][-1]["repairs"]
    yield from _choices(after["choices"], "finish_reason")
    yield "vectors", after.get("vectors")
    if error := after["error"]:
        yield "error", f"{error['status']} {error['code'] or ''}".strip() + f": {error['message']}"
    yield "tokens", after["usage"] and "{prompt_tokens} in, {completion_tokens} out".format(**after["usage"])
    yield "repairs", ", ".join(found["repairs"]) or "none"
    if then is not None and set(then) != set(found["repairs"]):
        yield "at the time", ", ".join(then) or "none"


def _choices(choices: list[Json], finish: str) -> Iterator[Row]:
    for number, choice in enumerate(choices):
        yield "choice", str(number) if choices[1:] else ""
        yield from ((kind, choice[kind]) for kind in ("reasoning", "content", "refusal"))
        yield from (("call", f"{call['name']} {call['arguments']}") for call in choice["calls"])
        yield "finish", choice[finish]
        yield "error", choice.get("error")


def _short(value: object) -> str:
    text = value if isinstance(value, str) else show(value)
    left_out = len(text) - _LONGEST
    return text if left_out < 50 else f"{text[: _LONGEST // 2]} [{left_out} characters] {text[-_LONGEST // 2 :]}"


def _section(title: str, rows: Iterator[Row]) -> str:
    """A value's later lines are indented past the labels, so none can pass for a row or a title."""
    lines = [harmless(title)]
    for label, value in rows:
        if value:
            text = ("\n" + " " * (_LABEL + 3)).join(map(harmless, str(value).split("\n")))
            lines.append(f"  {harmless(label):{_LABEL}} {text}")
    return "\n".join(lines)
