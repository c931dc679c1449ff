"""A request's whole conversation: the stored turns, and its own items with their references looked up.

All keys share the vendor's account, so an id reaches the vendor only if it was given to the key that sends it.
"""

from dataclasses import dataclass, field
from typing import Self

from adapters.lookup import text_at
from gateway.fronts.responses.items import kind_of
from gateway.fronts.responses.reply import ID_MARK
from gateway.fronts.responses.storage import ResponseStore, StoredResponse
from gateway.fronts.shared.builder import SEAL_MARK
from gateway.fronts.shared.field import JsonField
from normalizers.codec import Json
from normalizers.errors import invalid, quoted
from normalizers.repairs import Repair, Repairs


@dataclass(slots=True)
class Conversation:
    """The items that one request stands for, and who made each."""

    body: Json
    own: list[JsonField]
    """The items of the request's `input`."""
    references: list[JsonField]
    chain: list[StoredResponse] = field(default_factory=list)
    makers: dict[str, str] = field(default_factory=dict)
    """The backend that made each item, of those that this key was given."""
    shared: bool = False

    @classmethod
    def of(cls, body: Json) -> Self:
        root = JsonField(body)
        given = root["input"] if root["prompt"] or root["previous_response_id"] else root["input"].required()
        own = given.parts("content", role="user")
        return cls(body, own, [item for item in own if kind_of(item) == "item_reference"])

    async def look_up(self, responses: ResponseStore) -> None:
        found = await responses.items([item["id"].text() for item in self.references]) if self.references else {}
        for item in self.references:
            if (name := item["id"].text()) not in found:
                message = f"`{item.path}` refers to the item {quoted(name)}, which is not stored for this key."
                raise invalid(item.path, message, "item_not_found")
            item.value = found[name]
        if previous := JsonField(self.body)["previous_response_id"].text(""):
            self.chain = await responses.chain(previous)

    @property
    def earlier(self) -> list[Json]:
        return [item for entry in self.chain for item in (*entry.input, *entry.output)]

    @property
    def items(self) -> list[JsonField]:
        return [JsonField(item, "previous_response_id") for item in self.earlier] + self.own

    async def trace_ids(self, responses: ResponseStore, shared: bool) -> None:
        """Prepares for a relay. `shared` says that other keys use the vendor's account too."""
        self.shared = shared
        options = JsonField(self.body)["prompt_cache_options"]
        if shared and (compared := options["comparison_response_id"]):
            await responses.get(compared.text(), 400, compared.path)
        given = [*(item for entry in self.chain for item in entry.input), *(item.value for item in self.own)]
        owners = await responses.owners(_ids(given))
        self.makers = {name: owner.backend for name, owner in owners.items()}
        for entry in self.chain:
            self.makers |= dict.fromkeys(_ids(entry.output), entry.backend)

    def for_vendor(self, backend: str, repairs: Repairs) -> Json:
        """The request as it came, if the vendor knows all that it names. Otherwise it is told the whole story."""
        last = self.chain[-1] if self.chain else None
        known = not last or (last.backend == backend and last.held_by_vendor)
        items = [item.value for item in self.own]
        if not known:
            body = {name: value for name, value in self.body.items() if name != "previous_response_id"}
            return body | {"input": self._fit_all(self.earlier + items, backend, repairs)}
        kept = self._fit_all(items, backend, repairs)
        if isinstance(self.body.get("input"), list):
            return self.body | {"input": kept}
        return self.body

    def _fit_all(self, items: list[Json], backend: str, repairs: Repairs) -> list[Json]:
        fitted = [self._fit(item, backend, repairs) for item in items]
        kept = [item for item in fitted if item]
        if any(map(_is_orphaning, items, fitted)):
            return [_without_id(item, repairs) if _needs_reasoning(item) else item for item in kept]
        return kept

    def _fit(self, item: Json, backend: str, repairs: Repairs) -> Json | None:
        """Other keys' privacy hangs on these repairs, so they cannot be turned off."""
        name, sealed = text_at(item, "id"), text_at(item, "encrypted_content")
        foreign = ID_MARK in name or sealed.startswith(SEAL_MARK) or self.makers.get(name, backend) != backend
        unknown = not name or (self.shared and name not in self.makers)
        if item.get("type") == "reasoning" and (foreign or (unknown and not sealed)):
            repairs.fire(Repair.HISTORY_REASONING)
            return None
        return _without_id(item, repairs) if foreign or unknown else item


def _ids(items: list[Json]) -> list[str]:
    return [item["id"] for item in items if text_at(item, "id")]


def _is_orphaning(item: Json, fitted: Json | None) -> bool:
    """The vendor refuses a message or a call that has an id, if the reasoning that it came with is missing."""
    return fitted is None and ID_MARK not in text_at(item, "id")


def _needs_reasoning(item: Json) -> bool:
    return text_at(item, "type") in ("", "message", "function_call", "custom_tool_call")


def _without_id(item: Json, repairs: Repairs) -> Json:
    if item.get("id") is None:
        return item
    repairs.fire(Repair.HISTORY_CALL_IDS)
    return {name: value for name, value in item.items() if name != "id"}
