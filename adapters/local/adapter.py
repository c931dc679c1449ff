"""Backend type `local`. A target's `model` is a name on the Hugging Face hub, or a folder."""

from collections.abc import Callable
from typing import Any, ClassVar, Literal

import aiohttp
from yarl import URL

from adapters.base import Load
from adapters.client import BackendClient, TransportLimits
from adapters.local.process import Engine, EngineProcess
from adapters.openai.adapter import OpenAI
from adapters.settings import Count, Settings
from normalizers.codec import Json
from normalizers.errors import invalid
from normalizers.needs import Need
from normalizers.repairs import Repair, Repairs
from normalizers.request.kinds import EmbeddingRequest, Request

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"


class LocalSettings(Settings):
    """Each key is an option of the engine's."""

    device: Literal["auto", "cpu", "cuda"] = "auto"
    dtype: str | None = None
    max_context: Count | None = None
    cache_mib: Count | None = None
    max_batch: Count | None = None
    max_queue: Count | None = None
    threads: Count | None = None


class Local(OpenAI):
    settings = LocalSettings
    self_hosted = runs_model = True
    needs = frozenset({Need.FORCE_BY_SCHEMA})
    launch: ClassVar[Callable[[list[str], str], Engine]] = EngineProcess
    """Where several workers share one engine, each puts a stand-in here."""
    advice: ClassVar = {"tools": "The engine leaves tool calls to weir. A larger model makes better ones."}

    def __init__(self, settings: Any, session: aiohttp.ClientSession, limits: TransportLimits, model: str) -> None:
        options = settings.model_dump(include=set(LocalSettings.model_fields) - {"type"}, exclude_none=True) | {
            "model": model
        }
        self.limits = limits
        self._process = Local.launch([f"--{name.replace('_', '-')}={value}" for name, value in options.items()], model)
        own = limits.session(aiohttp.UnixConnector(self._process.socket, limit=0))
        self.client = BackendClient(own, URL("http://engine"), {}, [])

    @property
    def up(self) -> bool:
        return self._process.up

    async def wait_until_up(self, patient: bool) -> None:
        await self._process.wait_until_up(patient)

    async def supervise(self) -> None:
        async with self.client.session:
            await self._process.supervise()

    async def load(self) -> Load | None:
        if not (stats := self.up and await self.client.probe("/stats")):
            return None
        used = stats["kv_blocks_used"] / stats["kv_blocks_total"]
        return Load(stats["running"], stats["waiting"], used, stats["preemptions"])

    def _fit(self, request: Request, repairs: Repairs) -> Request:
        if isinstance(request, EmbeddingRequest):
            raise invalid(
                "model", "This model runs on the bundled engine, which makes no embeddings.", "unsupported_value"
            )
        if request.body.get("reasoning_effort") is not None and repairs.fire(Repair.FIELD_DROPPED):
            return request.changed("reasoning_effort")
        return request

    async def render(self, chat: Json) -> str | None:
        return await self._prompt_from("/apply-template", chat)
