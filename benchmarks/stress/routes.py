"""More fronts: Ollama's chat, and one of each kind of forwarded route. A scripted backend spells its text in each."""

from collections.abc import Sequence

from msgspec.json import decode, encode

from benchmarks.fronts import CHAT, Chat, Embeddings, Front, Reply
from benchmarks.samples import Json

_BOUNDARY = "f0rm"


class OllamaChat(Front):
    name, path = "ollama", "/api/chat"
    _natural_endings = (["stop"],)

    def body(self, turns: Sequence[str], tools: Sequence[Json]) -> Json:
        return CHAT.body(turns, tools) | {"stream": False}

    def read(self, status: int, streamed: bool, raw: bytes) -> Reply:
        """A stream is a value on each line, and a whole reply or an error is one such line."""
        return super().read(200, True, b"".join(b"data: %b\n" % line for line in raw.splitlines()))

    def _whole(self, body: Json, reply: Reply) -> None:
        self._event(body, reply)

    def _event(self, event: Json, reply: Reply) -> None:
        if "error" in event:
            reply.error = event["error"]
            return
        reply.text += event["message"]["content"]
        for call in event["message"].get("tool_calls", ()):
            reply.tool += call["function"]["name"]
            reply.arguments += encode(call["function"]["arguments"]).decode()
        if event["done"]:
            reply.endings.append(event["done_reason"])


class EmbeddingBatch(Embeddings):
    """Each turn is an input. The text is spread over the vectors."""

    def body(self, turns: Sequence[str], tools: Sequence[Json]) -> Json:
        return {"input": list(turns)}


class Rerank(Chat):
    """JSON both ways."""

    name, path = "rerank", "/v1/rerank"

    def body(self, turns: Sequence[str], tools: Sequence[Json]) -> Json:
        return {"query": turns[-1], "documents": ["A document.", *turns[:-1]]}

    def _whole(self, body: Json, reply: Reply) -> None:
        reply.text = body["results"][0]["document"]["text"]
        reply.endings += ["stop", "end"]


class Transcription(Chat):
    """An upload. The history is the file."""

    name, path = "transcription", "/v1/audio/transcriptions"

    def body(self, turns: Sequence[str], tools: Sequence[Json]) -> Json:
        return {"prompt": turns[-1], "file": "".join(turns[:-1]) or "RIFF"}

    def _whole(self, body: Json, reply: Reply) -> None:
        reply.text = body["text"]
        reply.endings += ["stop", "end"]


class Speech(Chat):
    """A binary stream. It has no place for an error, so weir can only break the connection."""

    name, path = "speech", "/v1/audio/speech"

    def body(self, turns: Sequence[str], tools: Sequence[Json]) -> Json:
        return {"input": turns[-1], "voice": "plain"}

    def read(self, status: int, streamed: bool, raw: bytes) -> Reply:
        if status != 200:
            return Reply(error=decode(raw)["error"]["message"])
        return Reply(raw.decode(errors="replace"), finished=True)


class ServersCompletion(Chat):
    """A stream of events in a form that weir does not know."""

    name, path = "completion", "/completion"

    def body(self, turns: Sequence[str], tools: Sequence[Json]) -> Json:
        return {"prompt": turns[-1]}

    def _event(self, event: Json, reply: Reply) -> None:
        if "error" in event:
            reply.error = event["error"]["message"]
            return
        reply.text += event["content"]
        if event["stop"]:
            reply.endings += ["stop", "end"]


OLLAMA, RERANK, TRANSCRIPTION = OllamaChat(), Rerank(), Transcription()
SPEECH, SERVERS_COMPLETION, EMBEDDING_BATCH = Speech(), ServersCompletion(), EmbeddingBatch()


def content_type(front: Front) -> str:
    return f"multipart/form-data; boundary={_BOUNDARY}" if front is TRANSCRIPTION else "application/json"


def written(front: Front, body: Json) -> bytes:
    if front is not TRANSCRIPTION:
        return encode(body)
    form = ""
    for name, value in body.items():
        file = '; filename="speech.wav"' if name == "file" else ""
        form += f'--{_BOUNDARY}\r\nContent-Disposition: form-data; name="{name}"{file}\r\n\r\n{value}\r\n'
    return f"{form}--{_BOUNDARY}--\r\n".encode()
