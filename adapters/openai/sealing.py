"""Takes a host's own state out of its replies as seals, and puts it back into the history that this host is sent."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from adapters.framing import Frames
from adapters.openai.presets import PRESETS, Preset
from adapters.openai.reply import ChunkDecoder
from adapters.translation.blocks import usage_of
from normalizers.codec import Json
from normalizers.errors import GatewayError
from normalizers.events import CallDelta, Event, Extra, Finish, Reasoning, Seal, Usage
from normalizers.repairs import Repair, Repairs
from normalizers.request.history import calls_of
from normalizers.request.kinds import SEALS, Generation

_REASONING = "reasoning_content"
"""Plain text, which the client reads, and which other hosts may be sent."""
_OPAQUE = {name for preset in PRESETS.values() for name in preset.sealed} - {_REASONING}
_ESSENTIAL = ("role", "content", "tool_calls", "tool_call_id")


class SealingDecoder(ChunkDecoder):
    """Reads the chunks of a host that wants some of its fields back.

    A seal is `{"fields": ...}` for the message, with `"call": N` if it is for that call.
    """

    def __init__(
        self, preset: Preset, request: Generation, frames: Frames, explain: Callable[[Any], GatewayError]
    ) -> None:
        super().__init__(request, frames, explain)
        self._preset = preset
        self._takes_plain_chunks = False  # It keeps what it reads.
        self._kept: dict[int, dict[int | None, Json]] = defaultdict(lambda: defaultdict(dict))
        self._reasoning: dict[int, list[str]] = defaultdict(list)
        self._calls: dict[int, list[object]] = defaultdict(list)

    def _read(self, chunk: Any, events: list[Event]) -> None:
        read: list[Event] = []
        super()._read(chunk, read)
        for event in read:
            if isinstance(event, Reasoning) and _REASONING in self._preset.sealed:
                self._reasoning[event.choice].append(event.text)
            elif isinstance(event, Extra) and event.place == "message":
                event.fields = self._keep(event.choice, None, event.fields)
                if not event.fields:
                    continue
            elif isinstance(event, CallDelta):
                event.extra = self._keep(event.choice, self._place(event), event.extra or {}) or None
            elif isinstance(event, Finish):
                events += self._seals(event.choice)
            events.append(event)

    def _place(self, delta: CallDelta) -> int:
        """Google gives every call the index 0, or none, so an id that is new counts for more."""
        calls = self._calls[delta.choice]
        if delta.name and (not delta.id or delta.id not in calls):
            calls.append(delta.id)
        if delta.id and delta.id in calls:
            return calls.index(delta.id)
        return max(len(calls) - 1, 0)

    def _keep(self, choice: int, call: int | None, fields: Json) -> Json:
        """Returns the fields that are not sealed."""
        for name in self._preset.sealed:
            if value := fields.get(name):
                kept = self._kept[choice][call]
                kept[name] = _extended(kept.get(name, []), value) if isinstance(value, list) else value
        return {name: value for name, value in fields.items() if name not in self._preset.sealed}

    def _seals(self, choice: int) -> list[Event]:
        reasoning = self._reasoning.pop(choice, None)
        if reasoning and self._calls[choice]:
            self._kept[choice][None][_REASONING] = "".join(reasoning)
        return [Seal(choice, {"call": call, "fields": fields}) for call, fields in self._kept.pop(choice, {}).items()]

    def _usage(self, chunk: Json) -> Usage | None:
        usage = super()._usage(chunk)
        if not (usage and usage.total and self._preset.reasoning_only_in_total):
            return usage
        hidden = max(usage.total - usage.prompt - usage.completion, 0)
        details = usage_of(0, 0, reasoning=hidden).extra | usage.extra
        return Usage(usage.prompt, usage.completion + hidden, usage.total, details)


def _extended(blocks: list[Json], pieces: list[Json]) -> list[Json]:
    """A streamed block comes in pieces, but its signature is of the whole."""
    for piece in pieces:
        last = blocks[-1] if blocks else {}
        same = all(last.get(key) == piece.get(key) for key in ("type", "index"))
        if blocks and same and "data" not in piece and not last.get("signature"):
            texts = {key: (last.get(key) or "") + piece[key] for key in ("text", "summary") if piece.get(key)}
            last.update({key: value for key, value in piece.items() if value}, **texts)
        else:
            blocks.append(dict(piece))
    return blocks


def fit_message(message: Json, preset: Preset, repairs: Repairs) -> Json:
    """The message with this host's seals opened, and without what the host must not or cannot be sent."""
    seals = [seal for seal in message.get(SEALS, ()) if isinstance(seal.get("fields"), dict)]

    def fitted(holder: Json, place: int | None) -> Json:
        """`place` is that of a call, or None for the message."""
        holder = _without_foreign_fields(holder, preset, repairs)
        for seal in seals:
            if seal.get("call") == place:
                holder |= {name: seal["fields"][name] for name in preset.sealed if name in seal["fields"]}
        return holder

    message = fitted(message, None)
    message.pop(SEALS, None)
    calls = [fitted(call, place) for place, call in enumerate(calls_of(message))]
    if calls:
        is_signed = preset.unsigned_call.keys() <= calls[0].keys()
        if not is_signed and repairs.fire(Repair.HISTORY_SEALS):
            calls[0] |= preset.unsigned_call
        message["tool_calls"] = calls
    return _without_unknown_fields(message, preset, repairs)


def _without_foreign_fields(holder: Json, preset: Preset, repairs: Repairs) -> Json:
    """A copy, without what other hosts have sealed."""
    foreign = (_OPAQUE - set(preset.sealed)) & holder.keys()
    if foreign and repairs.fire(Repair.HISTORY_REASONING):
        return {name: value for name, value in holder.items() if name not in foreign}
    return holder.copy()


def _without_unknown_fields(message: Json, preset: Preset, repairs: Repairs) -> Json:
    if preset.message_fields is None:
        return message
    unknown = message.keys() - {*_ESSENTIAL, *preset.message_fields}
    implied = {"name"} if message["role"] == "tool" else set()  # By the call.
    if any(message[name] for name in unknown - implied) and not repairs.fire(Repair.FIELD_DROPPED):
        return message
    return {name: value for name, value in message.items() if name not in unknown}
