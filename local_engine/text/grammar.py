"""Holds a reply to a JSON schema, by saying which tokens may come next."""

import json
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from llguidance import LLMatcher, LLParserLimits
from numpy.typing import NDArray

from local_engine.errors import RequestError
from local_engine.text.schema import close_objects
from local_engine.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from llguidance._lib import JsonCompileOptions

OPTIONS: "JsonCompileOptions" = {
    "whitespace_flexible": False,  # Given free whitespace, a small model can write it for ever.
    "item_separator": ", ?",
    "key_separator": ": ?",
    "coerce_one_of": True,
}
# Words from llguidance's errors that describe its own insides, and what they mean.
MEANINGS = {
    "NoExtension": "no value can satisfy it, as when a $ref leads only to itself",
    "Current row has": "it has too many alternatives or optional keys",
}


class Grammar:
    """A schema, and how far one reply has come in it."""

    def __init__(self, matcher: LLMatcher) -> None:
        self._matcher = matcher

    @classmethod
    def for_schema(cls, schema: dict[str, Any], tokenizer: Tokenizer) -> Self:
        try:
            own = json.loads(json.dumps({key: value for key, value in schema.items() if key != "x-guidance"}))
            close_objects(own)
            source = LLMatcher.grammar_from_json_schema(json.dumps(own), overrides=OPTIONS)
        except RecursionError as error:
            raise _unsupported("it is nested too deeply") from error
        except ValueError as error:
            raise _unsupported(str(error)) from error
        matcher = LLMatcher(tokenizer.guidance, source, log_level=0, limits=LLParserLimits(verbose_errors=False))
        matcher.compute_bitmask()  # Some faults show only now, and a stream has not begun yet.
        if matcher.is_error():
            raise _unsupported(matcher.get_error())
        return cls(matcher)

    def copy(self) -> Self:
        return type(self)(self._matcher.deep_copy())

    def allowed(self) -> NDArray[np.uint8]:
        """A bit for each token, the lowest first."""
        return np.frombuffer(self._matcher.compute_bitmask(), np.uint8)

    def advance(self, token: int) -> None:
        if not self._matcher.consume_token(token) or self._matcher.is_error():
            raise _unsupported(self._matcher.get_error())


def _unsupported(error: str) -> RequestError:
    lines = [line.strip() for line in error.replace("<non-verbose/>", "").splitlines() if line.strip(" ^")]
    # Each line is cut alone, because a pattern comes before what is wrong with it.
    reason = " ".join(line[:200] for line in lines[:4]).rstrip(".")
    reason = next((meaning for words, meaning in MEANINGS.items() if words in reason), reason)
    return RequestError(f"The JSON schema cannot be enforced ({reason}): change that part.", "response_format")
