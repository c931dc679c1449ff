"""A backend's list of models, or the reason why it gives none."""

from adapters.base import Adapter
from adapters.lookup import count_at
from normalizers.codec import Json
from normalizers.errors import GatewayError

DEFAULT_TAG = ":latest"
"""Some servers and clients add it to a name, and take the name with it or without."""


async def read_listing(adapter: Adapter) -> list[Json]:
    """Each entry has an `id`. Raises if the server is down, or refuses weir's key."""
    if adapter.runs_model and not adapter.up:
        return []  # weir runs it, and reports on it elsewhere.
    adapter = await adapter.resolve()
    entries = await adapter.listing()
    if entries:
        return entries
    if adapter.client.trouble:
        raise adapter.client.trouble.with_traceback(None)
    if entries is None:
        cause = "did not say what it serves"
        raise GatewayError(502, f"The backend {cause}.", code="backend_error", cause=cause)
    return []


def context_length(card: Json) -> int:
    """Of one entry, wherever its server puts it. 0 if it does not say."""
    places = (("max_model_len",), ("meta", "n_ctx"), ("context_length",), ("context_window",))
    return max(count_at(card, *place) for place in places)
