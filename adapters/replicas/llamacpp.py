"""llama-server in a fleet. Its chats tell no token ids, so a reply is continued from its text."""

from contextlib import suppress
from typing import Any

from adapters.base import Load
from adapters.lookup import count_at, dig, list_at, text_at
from adapters.replicas.base import PartialReply, Prompt, Replica
from normalizers.codec import Json, loads
from normalizers.request.kinds import CompletionRequest, Generation


class LlamaCppReplica(Replica):
    """What a fleet needs of llama-server."""

    continues_last_turn = True

    async def load(self) -> Load | None:
        """`/slots` is there unless it is turned off. Only `/metrics`, which needs `--metrics`, shows the queue."""
        slots, metrics = await self._slots(), await self._metrics()
        if metrics.samples("llamacpp:requests_processing"):
            running = metrics.total("llamacpp:requests_processing")
            waiting = metrics.total("llamacpp:requests_deferred")
            return Load(running, waiting, 0, 0, len(slots), work=metrics.total("llamacpp:n_decode_total"))
        if not slots:
            return None
        running = sum(dig(slot, "is_processing") is True for slot in slots)
        return Load(running, 0, 0, 0, len(slots), work=sum(map(_work, slots)))

    async def _slots(self) -> list[Any]:
        with suppress(ValueError):
            return list_at(loads(await self.client.look_up(f"{self.root}/slots") or b"[]"))
        return []

    async def _prompt(self, request: Generation) -> Prompt | None:
        if isinstance(request, CompletionRequest):
            text = text_at(request.prompts, 0)
        else:
            text = text_at(await self._ask("/apply-template", self._as_sent(request)), "prompt")
        if not text:
            return None
        ids = list_at(await self._ask("/tokenize", {"model": request.model, "content": text}), "tokens")
        return Prompt(text, len(ids)) if ids else None

    def _open_turn(self, written: str, said: PartialReply) -> Json:
        """The server puts the markers round reasoning itself, and its parser then knows where the reply stands."""
        if not said.reasoning:
            return super()._open_turn(written, said)
        reasoning, text = "".join(said.reasoning), "".join(said.text).rstrip()
        return {"role": "assistant", "reasoning_content": reasoning if text else reasoning.rstrip(), "content": text}


def _work(slot: Any) -> int:
    decoded = count_at(slot, "next_token", 0, "n_decoded") or count_at(slot, "next_token", "n_decoded")
    return count_at(slot, "id_task") + count_at(slot, "n_prompt_tokens_processed") + decoded
