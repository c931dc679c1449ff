"""A loaded embedding model or reranker: text to tokens, and a batch of tokens to a row of numbers for each."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from local_engine.errors import RequestError
from local_engine.model.task import Task

Vector = NDArray[np.float32]


class Tokens(NamedTuple):
    """One text, or a query and a document, as the model reads it."""

    ids: list[int]
    type_ids: list[int] | None  # Which of a pair each token belongs to, if the model is told.


@dataclass(frozen=True)
class Encoder:
    """An embedding model or a reranker."""

    name: str
    task: Task
    route_name: str
    tokenizer: Any  # transformers' own.
    forward: Callable[[dict[str, Tensor]], Tensor]  # From padded inputs to [inputs, size].
    pad_token: int
    max_context: int
    batch_tokens: int  # The most that one batch holds, padding included, unless it is a single input.
    prompt: str = ""  # Goes before each text.
    lowercase: bool = False
    _tokenizing: threading.Lock = field(default_factory=threading.Lock)  # A call changes the tokenizer's settings.

    def tokenize(self, texts: list[str], seconds: list[str] | None = None, *, limit: int | None) -> list[Tokens]:
        """An input that is longer than `limit` loses its end. Of a pair, the longer part does."""
        texts = [self.prompt + text for text in texts]
        if self.lowercase:
            texts = [text.lower() for text in texts]
            if seconds:
                seconds = [text.lower() for text in seconds]
        try:
            with self._tokenizing:
                encoded = self.tokenizer(texts, seconds, truncation=limit is not None, max_length=limit, padding=False)
        except (TypeError, UnicodeError) as error:
            raise RequestError("An input is not valid Unicode: it holds half of a surrogate pair.") from error
        type_ids = encoded.get("token_type_ids") or [None] * len(texts)
        return [Tokens(*pair) for pair in zip(encoded["input_ids"], type_ids, strict=True)]

    @torch.no_grad()
    def encode(self, batch: Sequence[Tokens]) -> Vector:
        width = max(len(tokens.ids) for tokens in batch)

        def padded(rows: list[list[int]], padding: int) -> Tensor:
            return torch.tensor([row + [padding] * (width - len(row)) for row in rows])

        inputs = {
            "input_ids": padded([tokens.ids for tokens in batch], self.pad_token),
            "attention_mask": padded([[1] * len(tokens.ids) for tokens in batch], 0),
        }
        if batch[0].type_ids is not None:
            inputs["token_type_ids"] = padded([tokens.type_ids or [] for tokens in batch], 0)
        return self.forward(inputs).float().cpu().numpy()
