"""vLLM in a fleet. It tells the ids of its tokens, and a chat can be given its prompt as ids."""

import re
from array import array
from collections.abc import Sequence

from msgspec.structs import replace

from adapters.base import Load
from adapters.lookup import list_at, text_at
from adapters.replicas.base import Continuation, PartialReply, Prompt, Replica
from normalizers.errors import broken
from normalizers.events import Extra
from normalizers.profiles.profile import Thinking
from normalizers.request import bypass
from normalizers.request.kinds import ChatRequest, CompletionRequest, Generation

_UNFINISHED = re.compile("[<\\[{\ufffd]")
"""The start of a parser's markup, or part of a character. A second server would not know that it had begun."""
_CALL_MARKER = re.compile(r"[<\[][^<>\[\]\s]{0,20}(tool|function)", re.IGNORECASE)


class VLLMReplica(Replica):
    """What a fleet needs of vLLM."""

    completion_limit = 16

    async def load(self) -> Load | None:
        metrics = await self._metrics()
        if not metrics.samples("vllm:num_requests_running"):
            return None
        shares = metrics.samples("vllm:kv_cache_usage_perc") or metrics.samples("vllm:gpu_cache_usage_perc") or [0]
        usage = sum(shares) / len(shares)
        return Load(
            metrics.total("vllm:num_requests_running"),
            metrics.total("vllm:num_requests_waiting"),
            usage,
            metrics.total("vllm:num_preemptions_total"),
            work=metrics.total("vllm:generation_tokens_total") + usage,  # During a prefill, only the cache grows.
        )

    def followed(self, request: Generation) -> Generation:
        return request.changed(return_token_ids=True)

    def note(self, extra: Extra, said: PartialReply) -> None:
        extra.fields = fields = dict(extra.fields)
        prompt, ids = fields.pop("prompt_token_ids", None), fields.pop("token_ids", None)
        if isinstance(prompt, list):
            self._note_prompt(prompt, said)
        if isinstance(ids, list):
            said.ids += ids

    def _note_prompt(self, prompt: list[int], said: PartialReply) -> None:
        asked = said.continuation
        if asked and asked.prompt_ids and asked.prompt_ids != prompt:
            raise broken("it does not go on from the tokens that it was given")
        start = len(prompt) - (asked.tokens if asked else 0)
        try:
            said.prompt_ids = array("I", prompt[:start])  # A tenth of a list's size, for as long as the stream lasts.
        except (OverflowError, TypeError) as error:
            raise broken("its prompt's token ids are not whole numbers") from error
        said.ids = prompt[start:]
        said.ids_heard, said.ids_confirmed = len(said.ids), True

    async def continuation(
        self, request: Generation, said: PartialReply, blocks: Sequence[Thinking]
    ) -> Continuation | None:
        if said.continuation and said.continuation.prompt_ids and not said.ids_confirmed:  # Ids have just failed.
            return await super().continuation(request, said, blocks) or await self._from_ids(request, said)
        return await self._from_ids(request, said) or await super().continuation(request, said, blocks)

    async def _from_ids(self, request: Generation, said: PartialReply) -> Continuation | None:
        """Ids run ahead of the text while a stop string or a parser holds some back."""
        ids = said.ids[: said.ids_heard]
        if not (said.prompt_ids and ids):
            return None
        written = await self._detokenize(request, ids)
        _, found, missed = written.rpartition("".join(said.text or said.reasoning).lstrip() or "\0")
        if not found or _UNFINISHED.search(missed):
            return None
        prompt = [*said.prompt_ids, *ids]
        longer: Generation
        if isinstance(request, CompletionRequest):
            longer = request.changed(prompt=prompt)
        elif chat := self._lengthened(request, written, said):
            # A release that does not know this field renders the messages, which often gives the same ids.
            longer = _past_parsers(chat, said).changed(kv_transfer_params={"prompt_token_ids": prompt})
        else:
            return None
        return Continuation(self._with_less_output(longer, len(ids)), len(ids), missed, prompt_ids=prompt)

    async def _prompt(self, request: Generation) -> Prompt | None:
        body = self._as_sent(request)
        if isinstance(request, CompletionRequest):
            body = {"model": request.model, "prompt": request.prompts[0]}
        if not (ids := list_at(await self._ask("/tokenize", body), "tokens")):
            return None
        text = await self._detokenize(request, ids) if isinstance(request, ChatRequest) else body["prompt"]
        return Prompt(text, len(ids))

    async def _detokenize(self, request: Generation, ids: list[int]) -> str:
        return text_at(await self._ask("/detokenize", {"model": request.model, "tokens": ids}), "prompt")


def _past_parsers(chat: Generation, said: PartialReply) -> Generation:
    """A tool parser takes a continuation for a reply's start, where a brace opens a call. So it is used only if needed.

    It is not, once the answer has begun, if no tool may be called or if the first server passed a call on as text.
    """
    if not isinstance(chat, ChatRequest) or chat.bypasses_parser or not said.text or not bypass.is_possible(chat):
        return chat
    if chat.chosen_tools and not _CALL_MARKER.search("".join(said.text)):
        return chat
    chat = chat.with_defaults(skip_special_tokens=not chat.tools_in_prompt)  # As in the first part.
    return replace(chat, bypasses_parser=True)
