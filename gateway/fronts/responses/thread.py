"""A request's whole conversation: the stored turns, and its own items with their references looked up.

All keys share the vendor's account, so an id reaches the vendor only if it was given to the key that sends it.
"""

from dataclasses import dataclass
from typing import Self

from adapters.lookup import text_at
from gateway.fronts.responses.archive import Archive, Entry
from gateway.fronts.responses.items import kind_of
from gateway.fronts.responses.reply import OURS
from gateway.fronts.shared.draft import SEAL_MARK
from gateway.fronts.shared.node import Node
from normalizers.codec import Json
from normalizers.errors import invalid, quoted
from normalizers.repairs import Repair, Repairs

_SELF_CONTAINED = ("message", "function_call", "custom_tool_call")


@dataclass(slots=True)
class Thread:
    body: Json
    chain: list[Entry]
    own: list[Node]
    strange: frozenset[str] = frozenset()
    """Ids that the vendor would look up, and that are not known to be this key's."""

    @classmethod
    async def of(cls, body: Json, archive: Archive) -> Self:
        root = Node(body)
        given = root["input"] if root["prompt"] or root["previous_response_id"] else root["input"].required()
        own = given.parts(role="user", content="")
        if references := [item for item in own if kind_of(item) == "item_reference"]:
            found = await archive.items([item["id"].text() for item in references])
            for item in references:
                if (name := item["id"].text()) not in found:
                    message = f"`{item.path}` refers to the item {quoted(name)}, which is not stored for this key."
                    raise invalid(item.path, message, "item_not_found")
                item.value = found[name]
        previous = root["previous_response_id"].text("")
        return cls(body, await archive.chain(previous) if previous else [], own)

    @property
    def earlier(self) -> list[Json]:
        return [item for entry in self.chain for item in (*entry.input, *entry.output)]

    @property
    def items(self) -> list[Node]:
        return [Node(item, "previous_response_id") for item in self.earlier] + self.own

    async def check_ids(self, archive: Archive) -> None:
        given = [*(item for entry in self.chain for item in entry.input), *(item.value for item in self.own)]
        names = frozenset(text_at(item, "id") for item in given if _is_looked_up(item))
        self.strange = names - (await archive.owners(names)).keys()

    def for_vendor(self, account: str, repairs: Repairs) -> Json:
        """The request as it came, if the vendor knows all that it names. Otherwise it is told the whole story."""
        known = not self.chain or self.chain[-1].account == account
        items = ([] if known else self.earlier) + [item.value for item in self.own]
        # The vendor refuses an item with an id whose reasoning is missing.
        orphaned = any(text_at(item, "id") in self.strange for item in items)
        fitted = [fit for item in items if (fit := self._fit(item, orphaned, repairs))]
        if known and (not isinstance(self.body.get("input"), list) or fitted == self.body["input"]):
            return self.body
        return {name: v for name, v in self.body.items() if known or name != "previous_response_id"} | {"input": fitted}

    def _fit(self, item: Json, orphaned: bool, repairs: Repairs) -> Json | None:
        name, sealed = text_at(item, "id"), text_at(item, "encrypted_content")
        foreign = OURS in name or sealed.startswith(SEAL_MARK) or name in self.strange
        if item.get("type") == "reasoning" and (foreign or not (name or sealed)):
            repairs.fire(Repair.HISTORY_REASONING)
            return None
        if foreign or (name and orphaned and _is_self_contained(item)):
            repairs.fire(Repair.HISTORY_CALL_IDS)
            return {field: value for field, value in item.items() if field != "id"}
        return item


def _is_self_contained(item: Json) -> bool:
    return text_at(item, "type").removesuffix("_output") in ("", *_SELF_CONTAINED)


def _is_looked_up(item: Json) -> bool:
    return bool(text_at(item, "id")) and not _is_self_contained(item) and not item.get("encrypted_content")
