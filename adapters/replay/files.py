"""A file to a recording that can be played, or to the reason why it cannot."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from adapters.replay import llama_stack
from adapters.replay.format import KINDS, VERSION, Recording
from adapters.replay.traits import recalled
from normalizers.codec import Json, check_depth, loads
from normalizers.errors import GatewayError, quoted
from normalizers.repairs import Repairs
from normalizers.request.admit import Bounds, admit
from normalizers.request.kinds import Request

ANY_SIZE = Bounds(1 << 20, 1 << 20, 1 << 30)
"""The limits were the recording gateway's to enforce."""

_DEEPEST = 256
_REQUEST = re.compile(r'"request"\s*:\s*')
_OPERATION = re.compile(r'"operation"\s*:\s*"(\w+)"')
_MARK = re.compile(r'"weir_recording"\s*:\s*(\d{1,9})\s*,')
_BROKEN_OFF = re.compile(r"\s*[\w.+\\-]{0,12}\s*")


class UnusableError(Exception):
    """Its message follows the file's name in a sentence."""

    def __init__(self, problem: str, request: Request | None = None) -> None:
        super().__init__(problem)
        self.request = request
        """What the file was a recording of, if that much can be told."""


class ForeignError(UnusableError):
    """Nothing is wrong with the file, but it holds no reply."""

    def __init__(self, problem: str, models: list[str] | None = None) -> None:
        super().__init__(problem)
        self.models = models or []


def read(path: Path) -> Recording:
    """Blocks. Raises only UnusableError."""
    text = _text(path)
    try:
        value = loads(text)
    except ValueError as error:
        if (mark := _MARK.search(text, 0, 100)) and int(mark[1]) > VERSION:
            raise _newer(int(mark[1])) from None
        raise UnusableError(_flaw(text, error), _salvaged(text)) from None
    try:
        recording = _parsed(value)
        recording.request = _admitted(recording.operation, recording.request).body
        for attempt in recording.attempts:
            recalled(attempt)
    except (msgspec.ValidationError, ValueError, RecursionError) as error:
        raise UnusableError(f"is damaged: {str(error)[:300]}", _salvaged(text)) from None
    except GatewayError as error:
        raise UnusableError(f"holds a request that weir refuses: {error.message.removesuffix('.')}") from None
    return recording


def _text(path: Path) -> str:
    try:
        if path.is_dir():
            raise UnusableError("is a folder, not a recording")
        if path.exists() and not path.is_file():  # A pipe can be read only once.
            raise UnusableError("is a pipe or a device: save the recording to a file")
        data = path.read_bytes()
    except (OSError, ValueError) as error:
        raise UnusableError(f"cannot be read: {str(getattr(error, 'strerror', error)).lower()}") from None
    try:
        return data.decode(json.detect_encoding(data), "surrogatepass")
    except UnicodeDecodeError as error:
        if error.end < len(data):
            problem = f"is damaged, or is not a recording: byte {error.start} is not {error.encoding.upper()}"
            raise UnusableError(problem, _salvaged(data.decode(errors="replace"))) from None
        return data.decode(json.detect_encoding(data), "ignore") or "{"  # It is cut off inside a character.


def _newer(version: int) -> UnusableError:
    return UnusableError(f"is in version {version} of the format, and this weir reads up to {VERSION}: upgrade weir")


def _parsed(value: Any) -> Recording:
    if isinstance(value, dict) and "weir_recording" in value:
        if type(version := value["weir_recording"]) is int and version > VERSION:
            raise _newer(version)
        return msgspec.convert(value, Recording)
    if not (isinstance(value, dict) and {"request", "response"} <= value.keys()):
        raise ForeignError("is not a recording of weir's or of llama-stack's")
    file = msgspec.convert(value, llama_stack.File)
    if recording := file.recording():
        return recording
    if models := file.models():
        raise ForeignError(f"is a list of {len(models)} models, and holds no reply", models)
    subject = quoted(file.endpoint) if file.endpoint else "a tool"
    raise ForeignError(f"is llama-stack's recording of {subject}, not of a chat, a completion or embeddings")


def _admitted(operation: str, body: Json) -> Request:
    if operation not in KINDS:
        raise ValueError(f"{quoted(operation)} is not an operation")
    if not (body.get("model") and isinstance(body["model"], str)):
        raise ValueError("its request names no model")
    check_depth(body, _DEEPEST)
    return admit(KINDS[operation](body), ANY_SIZE, Repairs({}))


def _flaw(text: str, error: ValueError) -> str:
    if not text.strip():
        return "is empty"
    if not text.lstrip().startswith("{"):
        return f"is not a recording: it begins with {quoted(text.lstrip()[:12])}, not with a JSON object"
    if not isinstance(error, json.JSONDecodeError):
        return f"is damaged: {error}"
    at_end = error.msg.startswith("Unterminated") or _BROKEN_OFF.fullmatch(text, error.pos)
    if at_end and error.msg != "Extra data":
        return f"is cut off in line {text.count(chr(10)) + 1}"
    return f"is damaged: it is not valid JSON at line {error.lineno}, column {error.colno}"


def _salvaged(text: str) -> Request | None:
    """In both formats the request comes before the reply, so it often outlasts the damage."""
    with suppress(ValueError, RecursionError, GatewayError, msgspec.ValidationError):
        if start := _REQUEST.search(text):
            request, _ = json.JSONDecoder().raw_decode(text, start.end())
            if named := _OPERATION.search(text, 0, start.start()):
                return _admitted(named[1], msgspec.convert(request, Json))
            if asked := llama_stack.request_of(request):
                return _admitted(asked[0], asked[2])
    return None
