"""Text to tokens, and tokens to bytes.

A control token that the chat template writes is a token, and one that a client types is text. To tell them apart,
a client's strings are `quote`d before the template sees them, which puts a secret mark before each control token.
`encode` then renames the unmarked ones to secret aliases, which are all that the tokenizer recognises. The prompt is
still encoded in one piece, so spaces next to a control token are treated as the model expects.
"""

import json
import re
import secrets
from collections.abc import Collection
from pathlib import Path

import tokenizers
from llguidance import LLTokenizer, TokenizerWrapper

from local_engine.errors import RequestError, SetupError, brief
from local_engine.model.files import unreadable


class _TextOnly:
    """Encodes the text that a grammar forces. A grammar accepts no special token, even where its text spells one."""

    bos_token_id = None

    def __init__(self, parsed: LLTokenizer, tokens: list[bytes]) -> None:
        self._parsed = parsed
        self.tokens = tokens
        self.eos_token_id = parsed.eos_token
        self.special_token_ids = [token for token in range(len(tokens)) if parsed.is_special_token(token)]

    def __call__(self, text: str) -> list[int]:
        tokens = self._parsed.tokenize_str(text)
        return self._parsed.greedy_tokenize(text) if any(map(self._parsed.is_special_token, tokens)) else tokens


class Tokenizer:
    """A model's `tokenizer.json`."""

    def __init__(self, path: Path, vocabulary: int, end_tokens: Collection[int], end_text: str | None = None) -> None:
        try:
            source = _within(vocabulary, path.read_text("utf-8"))
            self._encoder = tokenizers.Tokenizer.from_str(source)
        except Exception as error:  # The library raises nothing more specific.
            raise unreadable(path, error) from error
        named = self._encoder.token_to_id(end_text) if end_text else None
        self.vocabulary = vocabulary
        self.end_tokens = frozenset(token for token in (*end_tokens, named) if token is not None and token < vocabulary)
        if not self.end_tokens:
            raise SetupError("The model names no end-of-sequence token: set eos_token_id in its config.json.")
        try:
            parsed = LLTokenizer(source, n_vocab=vocabulary, eos_token=sorted(self.end_tokens))
        except ValueError as error:
            raise SetupError(
                f"{path} cannot be used ({brief(error)}): serve this model from another backend."
            ) from error
        # Some models pad their vocabulary with ids that stand for nothing.
        known = self._encoder.id_to_token
        self._bytes = [parsed.decode_bytes([token]) if known(token) else b"" for token in range(vocabulary)]
        text_only = TokenizerWrapper(_TextOnly(parsed, self._bytes))
        self.guidance = LLTokenizer(text_only, n_vocab=vocabulary, eos_token=sorted(self.end_tokens))
        self.longest_token = max(map(len, self._bytes))
        self._alias_control_tokens()

    def _alias_control_tokens(self) -> None:
        encoder = self._encoder
        encoder.no_truncation()
        encoder.no_padding()
        encoder.encode_special_tokens = True
        controls = {token: added for token, added in encoder.get_added_tokens_decoder().items() if added.special}
        # Digits survive whatever a template does to text: JSON encoding, a change of case, trimming.
        self._mark, secret = (str(10**23 + secrets.randbelow(9 * 10**23)) for _ in range(2))
        self._aliases = {added.content: f"<{secret}:{token}>" for token, added in controls.items()}
        encoder.add_tokens(
            [
                tokenizers.AddedToken(
                    self._aliases[added.content], lstrip=added.lstrip, rstrip=added.rstrip, normalized=added.normalized
                )
                for added in controls.values()
            ]
        )
        self._originals = {
            encoder.token_to_id(self._aliases[added.content]): token for token, added in controls.items()
        }
        any_control = "|".join(map(re.escape, sorted(self._aliases, key=len, reverse=True))) or "(?!)"
        self._control = re.compile(any_control)
        self.control_tokens = frozenset(controls)

    def quote(self, text: str) -> str:
        return self._control.sub(lambda match: self._mark + match[0], text)

    def unquote(self, text: str) -> str:
        return text.replace(self._mark, "")

    def encode(self, text: str, *, add_start: bool = False) -> list[int]:
        """`add_start` adds what the model expects before bare text. A chat template writes that itself."""

        def rename(match: re.Match[str]) -> str:
            return match[0] if text.endswith(self._mark, 0, match.start()) else self._aliases[match[0]]

        renamed = self.unquote(self._control.sub(rename, text))
        try:
            (encoding,) = self._encoder.encode_batch_fast([renamed], add_special_tokens=add_start)
        except (TypeError, UnicodeError) as error:
            raise RequestError("The prompt is not valid Unicode: it holds half of a surrogate pair.") from error
        return [self._originals.get(token, token) for token in encoding.ids]

    def bytes_of(self, token: int) -> bytes:
        return self._bytes[token]


def _within(vocabulary: int, source: str) -> str:
    """Drops the added tokens that the model has no row for, such as a text-only Gemma's token for an image."""
    description = json.loads(source)
    added = description.get("added_tokens") or []
    kept = [token for token in added if token["id"] < vocabulary]
    if len(kept) == len(added):
        return source
    return json.dumps(description | {"added_tokens": kept})
