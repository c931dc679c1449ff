"""A request's whole conversation: the stored turns, and its own items with their references looked up.

All keys share the vendor's account, so an id that it would look up must have been given to the key that sends it.
"""

from dataclasses import dataclass, field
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


@dataclass(slots=True)
class Thread:
    body: Json
    chain: list[Entry]
    own: list[Node]
    makers: dict[str, str] = field(default_factory=dict)
    """The backend that made each item, of those that this key was given."""
    shared: bool = False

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

    async def trace_ids(self, archive: Archive, shared: bool) -> None:
        """Prepares for a relay. `shared` says that other keys use the vendor's account too."""
        self.shared = shared
        options = Node(self.body)["prompt_cache_options"]
        if shared and (compared := options["comparison_response_id"]):
            await archive.get(compared.text(), 400, compared.path)
        given = [*(item for entry in self.chain for item in entry.input), *(item.value for item in self.own)]
        owners = await archive.owners(name for item in given if (name := text_at(item, "id")))
        self.makers = {name: owner.account for name, owner in owners.items()}
        self.makers |= {text_at(item, "id"): entry.account for entry in self.chain for item in entry.output}

    def for_vendor(self, account: str, repairs: Repairs) -> Json:
        """The request as it came, if the vendor knows all that it names. Otherwise it is told the whole story."""
        last = self.chain[-1] if self.chain else None
        known = not last or (last.account == account and last.response.get("store") is not False)
        items = ([] if known else self.earlier) + [item.value for item in self.own]
        foreign = [self._is_foreign(item, account) for item in items]
        # The vendor refuses a message or a call that has an id, if the reasoning that it came with is missing.
        orphaned = any(odd and OURS not in text_at(item, "id") for item, odd in zip(items, foreign, strict=True))
        fitted = [fit for item, odd in zip(items, foreign, strict=True) if (fit := _fit(item, odd, orphaned, repairs))]
        if known and (not isinstance(self.body.get("input"), list) or fitted == self.body["input"]):
            return self.body
        return {name: v for name, v in self.body.items() if known or name != "previous_response_id"} | {"input": fitted}

    def _is_foreign(self, item: Json, account: str) -> bool:
        name, sealed = text_at(item, "id"), text_at(item, "encrypted_content")
        if OURS in name or sealed.startswith(SEAL_MARK) or not (name or sealed or item.get("type") != "reasoning"):
            return True
        if name and name in self.makers:
            return self.makers[name] != account
        return self.shared and bool(name) and not sealed and not _is_self_contained(item)


def _fit(item: Json, foreign: bool, orphaned: bool, repairs: Repairs) -> Json | None:
    """Another key's safety hangs on these repairs, so they cannot be turned off."""
    if foreign and item.get("type") == "reasoning":
        repairs.fire(Repair.HISTORY_REASONING)
        return None
    if "id" in item and (foreign or (orphaned and _is_self_contained(item))):
        repairs.fire(Repair.HISTORY_CALL_IDS)
        return {name: value for name, value in item.items() if name != "id"}
    return item


def _is_self_contained(item: Json) -> bool:
    """The vendor need not look it up."""
    return text_at(item, "type").removesuffix("_output") in ("", "message", "function_call", "custom_tool_call")
