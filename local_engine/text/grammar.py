"""Holds a reply to a JSON schema, by saying which tokens may come next."""

import json
from typing import Any, Self

import numpy as np
from llguidance import LLMatcher, LLParserLimits
from numpy.typing import NDArray

from local_engine.errors import RequestError, brief
from local_engine.text.tokenizer import Tokenizer


class Grammar:
    def __init__(self, matcher: LLMatcher, vocabulary: int) -> None:
        self._matcher = matcher
        self._vocabulary = vocabulary

    @classmethod
    def for_schema(cls, schema: dict[str, Any], tokenizer: Tokenizer) -> Self:
        try:
            source = LLMatcher.grammar_from_json_schema(
                json.dumps({key: value for key, value in schema.items() if key != "x-guidance"}),
                # Given free whitespace, a small model can write it for ever.
                overrides={"whitespace_flexible": False, "item_separator": ", ?", "key_separator": ": ?"},
            )
        except (RecursionError, ValueError) as error:
            raise _unsupported(error) from error
        matcher = LLMatcher(tokenizer.guidance, source, log_level=0, limits=LLParserLimits(verbose_errors=False))
        if matcher.is_error():
            raise _unsupported(ValueError(matcher.get_error()))
        return cls(matcher, tokenizer.vocabulary)

    def copy(self) -> Self:
        return type(self)(self._matcher.deep_copy(), self._vocabulary)

    def forbidden(self) -> NDArray[np.bool_]:
        bits = np.frombuffer(self._matcher.compute_bitmask(), np.uint8)
        return np.unpackbits(~bits, count=self._vocabulary, bitorder="little").view(np.bool_)

    def advance(self, token: int) -> None:
        if not self._matcher.consume_token(token) or self._matcher.is_error():
            raise _unsupported(ValueError(self._matcher.get_error()))


def _unsupported(error: Exception) -> RequestError:
    return RequestError(f"The JSON schema cannot be enforced ({brief(error)}): simplify that part.", "response_format")
