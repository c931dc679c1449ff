"""All that passed in one request, word for word. It is kept only for the dashboard's captures and for recordings."""

import time
from dataclasses import dataclass, field

from adapters.base import BackendRequest
from adapters.client import BackendResponse
from normalizers.codec import Json
from normalizers.events import CallDelta, Event, Failure, Finish, Reasoning, Refusal, Text
from normalizers.request.kinds import Request

_MOST_BYTES = 16 << 20
_PIECE_OVERHEAD = 128


@dataclass(slots=True)
class BackendCapture:
    """One HTTP exchange with a backend. It may hold secrets that the backend echoed."""

    request: Request
    """As it was fitted to the deployment."""
    message: BackendRequest
    began: float = field(default_factory=time.monotonic)
    status: int | None = None
    """None if no answer came."""
    headers: dict[str, str] = field(default_factory=dict)
    cookies: list[str] = field(default_factory=list)
    """The values of those that the backend set."""
    pieces: list[tuple[float, bytes]] = field(default_factory=list)
    """Each read, with its seconds since `began`."""
    ended: bool = False
    """The body was read to its end. Otherwise the connection broke, or weir hung up."""
    size: int = 0

    @property
    def overflowed(self) -> bool:
        return self.size > _MOST_BYTES

    @property
    def kept(self) -> int:
        """The memory that the pieces take."""
        return min(self.size, _MOST_BYTES)

    def listen(self, answer: BackendResponse) -> None:
        self.status, self.headers, read = answer.status, dict(answer.headers), answer.read
        cookies = (value for name, value in answer.headers.items() if name.lower() == "set-cookie")
        self.cookies = [cookie.partition(";")[0].partition("=")[2].strip(' "') for cookie in cookies]

        async def captured() -> bytes:
            piece = await read()
            self.ended, self.size = not piece, self.size + len(piece) + _PIECE_OVERHEAD
            if piece and not self.overflowed:
                self.pieces.append((time.monotonic() - self.began, piece))
            return piece

        answer.read, answer.push = captured, None


@dataclass(slots=True)
class Capture:
    """The client's side. The backends' side is each attempt's exchanges."""

    body: bytes = b""
    """As the client sent it, in its own protocol."""
    request: Request | None = None
    """As it was admitted."""
    events: list[Event] = field(default_factory=list)
    """What the client got, after all repairs."""
    written: list[bytes] = field(default_factory=list)
    """The same, in the client's protocol."""
    key: str = ""
    """The client's, so that it can be removed from all else."""
    method: str = "POST"
    target: str = ""
    """The path and the query, as the client wrote them."""
    content_type: str = ""


def summarize(events: list[Event]) -> list[Json]:
    """Each choice's words, calls and ending, for a person to read. The events need not be legal."""
    choices: dict[int, Json] = {}

    def choice(index: int) -> Json:
        return choices.setdefault(index, {"reasoning": [], "content": [], "refusal": [], "calls": [], "finish": None})

    for event in events:
        match event:
            case Text() | Reasoning() | Refusal():
                kind = {Text: "content", Reasoning: "reasoning", Refusal: "refusal"}[type(event)]
                choice(event.choice)[kind].append(event.text)
            case CallDelta():
                _add_call(choice(event.choice)["calls"], event)
            case Finish():
                choice(event.choice)["finish"] = event
            case Failure():
                choice(0)["error"] = event.error.message
    return [_joined(said) for _, said in sorted(choices.items())]


def _add_call(calls: list[Json], delta: CallDelta) -> None:
    call = next((call for call in reversed(calls) if call["index"] == delta.index), None)
    if call is None or delta.whole or (delta.name and call["name"]):
        calls.append(call := {"index": delta.index, "id": "", "name": "", "arguments": []})
    call["id"], call["name"] = call["id"] or delta.id, call["name"] or delta.name
    call["arguments"].append(delta.arguments)


def _joined(said: Json) -> Json:
    finish = said.pop("finish")
    texts = {kind: "".join(said[kind]) for kind in ("reasoning", "content", "refusal")}
    calls = [call | {"arguments": "".join(call["arguments"])} for call in said["calls"]]
    words = {"finish_reason": finish and finish.reason, "raw_finish_reason": finish and (finish.raw or finish.reason)}
    return said | texts | {"calls": calls} | words
