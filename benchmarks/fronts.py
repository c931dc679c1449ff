"""The same conversation as a request to each API, and what a client of that API makes of the reply.

Nothing here comes from weir's own code, so a mistake in it cannot vouch for itself.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec.json import decode, encode

from benchmarks.samples import ARGUMENT, TOOL, Json


@dataclass
class Reply:
    text: str = ""
    tool: str = ""
    arguments: str = ""
    finished: bool = False
    """It has all the marks of a natural end."""
    error: str | None = None
    endings: list[str] = field(default_factory=list)

    def says(self, text: str, as_call: bool) -> bool:
        """Whether it is that text and nothing else: plainly, or in a call to the first tool."""
        if not as_call:
            return (self.text, self.tool) == (text, "")
        with suppress(ValueError):
            return (self.text, self.tool, decode(self.arguments)) == ("", TOOL, {ARGUMENT: text})
        return False


class Front(ABC):
    name: str
    path: str
    _natural_endings: tuple[list[str], ...]

    @abstractmethod
    def body(self, turns: Sequence[str], tools: Sequence[Json]) -> Json:
        """The last turn is the user's. A tool is a name, a description and parameters."""

    def read(self, status: int, streamed: bool, raw: bytes) -> Reply:
        """Raises ValueError for what is not in this API's form."""
        reply = Reply()
        try:
            if status != 200:
                return Reply(error=decode(raw)["error"]["message"])
            if not streamed:
                self._whole(decode(raw), reply)
            else:
                for data in (line[5:].strip() for line in raw.splitlines() if line.startswith(b"data:")):
                    if data == b"[DONE]":
                        self._end_marker(reply)
                    else:
                        self._event(decode(data), reply)
        except (LookupError, TypeError, AttributeError, ValueError):
            raise ValueError(
                f"status {status}, not in the API's form: {raw[-200:].decode(errors='replace')!r}"
            ) from None
        reply.finished = reply.endings in self._natural_endings
        return reply

    @abstractmethod
    def _whole(self, body: Json, reply: Reply) -> None: ...

    @abstractmethod
    def _event(self, event: Json, reply: Reply) -> None: ...

    def _end_marker(self, reply: Reply) -> None:  # noqa: B027 - only some APIs have one.
        pass


def _messages(turns: Sequence[str]) -> list[Json]:
    return [{"role": "user" if (len(turns) - i) % 2 else "assistant", "content": turn} for i, turn in enumerate(turns)]


def _offering(tools: list[Json]) -> Json:
    return {"tools": tools} if tools else {}


class Chat(Front):
    name, path = "chat", "/v1/chat/completions"
    _natural_endings = (["stop", "end"], ["tool_calls", "end"])

    def body(self, turns: Sequence[str], tools: Sequence[Json]) -> Json:
        return {"messages": _messages(turns)} | _offering([{"type": "function", "function": tool} for tool in tools])

    def _whole(self, body: Json, reply: Reply) -> None:
        self._event(body, reply)
        self._end_marker(reply)

    def _event(self, event: Json, reply: Reply) -> None:
        if event.get("error"):
            reply.error = event["error"]["message"]
            return
        for choice in event["choices"]:
            part = choice.get("delta") or choice.get("message") or {}
            reply.text += part.get("content") or choice.get("text") or ""
            for call in part.get("tool_calls") or ():
                reply.tool += call["function"].get("name") or ""
                reply.arguments += call["function"].get("arguments") or ""
            if reason := choice.get("finish_reason"):
                reply.endings.append(reason)

    def _end_marker(self, reply: Reply) -> None:
        reply.endings.append("end")


class Completions(Chat):
    name, path = "completions", "/v1/completions"

    def body(self, turns: Sequence[str], tools: Sequence[Json]) -> Json:
        return {"prompt": "\n".join(turns)}


class Embeddings(Chat):
    """A scripted backend spells its text in the vector, as code points."""

    name, path = "embeddings", "/v1/embeddings"

    def body(self, turns: Sequence[str], tools: Sequence[Json]) -> Json:
        return {"input": "\n".join(turns)}

    def _whole(self, body: Json, reply: Reply) -> None:
        reply.text = "".join(chr(round(number)) for row in body["data"] for number in row["embedding"])
        reply.endings += ["stop", "end"]


class Responses(Front):
    name, path = "responses", "/v1/responses"
    _natural_endings = (["completed"],)

    def body(self, turns: Sequence[str], tools: Sequence[Json]) -> Json:
        return {"input": _messages(turns)} | _offering([{"type": "function", **tool} for tool in tools])

    def _whole(self, body: Json, reply: Reply) -> None:
        for item in body["output"]:
            if item["type"] == "message":
                reply.text += "".join(part["text"] for part in item["content"])
            elif item["type"] == "function_call":
                reply.tool += item["name"]
                reply.arguments += item["arguments"]
        reply.endings.append(body["status"])

    def _event(self, event: Json, reply: Reply) -> None:
        match event["type"].removeprefix("response."):
            case "output_text.delta":
                reply.text += event["delta"]
            case "output_item.added" if event["item"]["type"] == "function_call":
                reply.tool += event["item"]["name"]
            case "function_call_arguments.delta":
                reply.arguments += event["delta"]
            case "completed" | "incomplete":
                self._whole(event["response"], summary := Reply())
                same = (summary.text, summary.tool, summary.arguments) == (reply.text, reply.tool, reply.arguments)
                reply.endings += summary.endings if same else ["a response that differs from its deltas"]
            case "failed":
                reply.error = event["response"]["error"]["message"]
            case "error":
                reply.error = event["message"]


class Messages(Front):
    name, path = "messages", "/v1/messages"
    _natural_endings = (["end_turn", "end"], ["tool_use", "end"])

    def body(self, turns: Sequence[str], tools: Sequence[Json]) -> Json:
        offer = [{"name": t["name"], "description": t["description"], "input_schema": t["parameters"]} for t in tools]
        return {"messages": _messages(turns), "max_tokens": 32_000} | _offering(offer)

    def _whole(self, body: Json, reply: Reply) -> None:
        for block in body["content"]:
            if block["type"] == "text":
                reply.text += block["text"]
            elif block["type"] == "tool_use":
                reply.tool += block["name"]
                reply.arguments += encode(block["input"]).decode()
        reply.endings += [body["stop_reason"], "end"]

    def _event(self, event: Json, reply: Reply) -> None:
        match event["type"]:
            case "content_block_start":
                reply.tool += event["content_block"].get("name", "")
            case "content_block_delta":
                reply.text += event["delta"].get("text", "")
                reply.arguments += event["delta"].get("partial_json", "")
            case "message_delta":
                reply.endings.append(event["delta"]["stop_reason"])
            case "message_stop":
                reply.endings.append("end")
            case "error":
                reply.error = event["error"]["message"]


CHAT, RESPONSES, MESSAGES = CONVERSING = Chat(), Responses(), Messages()
COMPLETIONS, EMBEDDINGS = Completions(), Embeddings()
