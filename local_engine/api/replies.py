"""Writes deltas in OpenAI's two formats. A whole choice is written from the same deltas as its chunks."""

import time
import uuid
from abc import ABC, abstractmethod
from collections import Counter
from typing import Any, ClassVar

from local_engine.api.requests import Request
from local_engine.core.choice import Delta, SampledToken
from local_engine.errors import RequestError
from local_engine.startup import LoadedModel

Json = dict[str, Any]


def error_body(error: RequestError) -> Json:
    kind = "rate_limit_error" if error.status == 429 else "invalid_request_error"
    return {"error": {"message": str(error), "type": kind, "param": error.param, "code": error.code}}


class Reply(ABC):
    """Writes the answer to one request, whole or in chunks."""

    id_prefix: ClassVar[str]
    whole_object: ClassVar[str]
    chunk_object: ClassVar[str]

    def __init__(self, request: Request, model: LoadedModel) -> None:
        self._request = request
        self._tokenizer = model.tokenizer
        self._head = {"id": f"{self.id_prefix}-{uuid.uuid4().hex}", "created": int(time.time()), "model": model.name}
        self._written: Counter[int] = Counter()  # Characters so far, for each choice that has begun.

    def whole(self, choices: dict[int, list[Delta]]) -> Json:
        written = [self._choice(index, choices[index]) for index in sorted(choices)]
        return self._head | {"object": self.whole_object, "choices": written, "usage": self._usage()}

    def chunk(self, index: int, delta: Delta) -> Json | None:
        if not (delta.text or delta.finish_reason or self._request.logprobs):
            return None
        return self._head | {"object": self.chunk_object, "choices": [self._choice(index, [delta])]}

    def usage_chunk(self) -> Json:
        return self._head | {"object": self.chunk_object, "choices": [], "usage": self._usage()}

    def _choice(self, index: int, deltas: list[Delta]) -> Json:
        choice = {"index": index, **self._content(index, deltas), "finish_reason": deltas[-1].finish_reason}
        self._written[index] += sum(len(delta.text) for delta in deltas)
        if deltas[-1].finish_reason:
            choice["stop_reason"] = deltas[-1].stop_reason
        return choice

    @abstractmethod
    def _content(self, index: int, deltas: list[Delta]) -> Json: ...

    def _scored(self, deltas: list[Delta]) -> list[Delta]:
        """All but the end-of-sequence token, which is not a part of the text."""
        return [delta for delta in deltas if delta.finish_reason != "stop" or isinstance(delta.stop_reason, str)]

    def _spell(self, token: int) -> str:
        return self._tokenizer.bytes_of(token).decode(errors="backslashreplace")

    def _usage(self) -> Json:
        groups = self._request.groups
        prompt = sum(group.prompt_tokens for group in groups)
        completion = sum(group.completion_tokens for group in groups)
        return {
            "prompt_tokens": prompt,
            "completion_tokens": completion,
            "total_tokens": prompt + completion,
            "prompt_tokens_details": {"cached_tokens": sum(group.cached_tokens for group in groups)},
        }


class ChatReply(Reply):
    """The format of `/v1/chat/completions`."""

    id_prefix, whole_object, chunk_object = "chatcmpl", "chat.completion", "chat.completion.chunk"

    def _content(self, index: int, deltas: list[Delta]) -> Json:
        text = "".join(delta.text for delta in deltas)
        logprobs = None
        if self._request.logprobs:
            logprobs = {"content": [self._entry(delta.sampled) for delta in self._scored(deltas)], "refusal": None}
        if not self._request.stream:
            return {"message": {"role": "assistant", "content": text, "refusal": None}, "logprobs": logprobs}
        role = {} if index in self._written else {"role": "assistant"}
        return {"delta": role | {"content": text}, "logprobs": logprobs}

    def _entry(self, draw: SampledToken) -> Json:
        def entry(token: int, logprob: float) -> Json:
            return {"token": self._spell(token), "logprob": logprob, "bytes": list(self._tokenizer.bytes_of(token))}

        return entry(draw.token, draw.logprob) | {"top_logprobs": [entry(*each) for each in draw.top_logprobs]}


class CompletionReply(Reply):
    """The format of `/v1/completions`."""

    id_prefix, whole_object, chunk_object = "cmpl", "text_completion", "text_completion"

    def _content(self, index: int, deltas: list[Delta]) -> Json:
        request = self._request
        echo = "" if index in self._written else request.echoes[index // request.groups[0].n]
        logprobs = self._logprobs(self._scored(deltas), self._written[index]) if request.logprobs else None
        return {"text": echo + "".join(delta.text for delta in deltas), "logprobs": logprobs}

    def _logprobs(self, deltas: list[Delta], offset: int) -> Json:
        offsets = []
        for delta in deltas:
            offsets.append(offset)
            offset += len(delta.text)
        draws = [delta.sampled for delta in deltas]
        return {
            "tokens": [self._spell(draw.token) for draw in draws],
            "token_logprobs": [draw.logprob for draw in draws],
            "top_logprobs": [{self._spell(token): logprob for token, logprob in draw.top_logprobs} for draw in draws],
            "text_offset": offsets,
        }
