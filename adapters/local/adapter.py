"""Backend type `local`. A target's `model` is a name on the Hugging Face hub, or a folder."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal

import aiohttp
from pydantic import Field
from yarl import URL

from adapters.base import Load
from adapters.client import BackendClient, TransportLimits
from adapters.local.process import Engine, EngineProcess
from adapters.openai.adapter import OpenAI
from adapters.settings import Count, Settings
from normalizers.codec import Json
from normalizers.needs import Need
from normalizers.repairs import Repair, Repairs
from normalizers.request.kinds import Request

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
_MAX_INPUTS = 2048


class LocalSettings(Settings):
    """Each key is an option of the engine's."""

    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:[0-9]+)?)$")] = "auto"
    dtype: str | None = None
    model_impl: Literal["auto", "transformers"] | None = None
    max_context: Count | None = None
    cache_mib: Count | None = None
    max_batch: Count | None = None
    max_queue: Count | None = None
    threads: Count | None = None


class Local(OpenAI):
    """One model on the bundled engine: a language model, an embedding model or a reranker."""

    settings = LocalSettings
    self_hosted = runs_model = True
    needs = frozenset({Need.FORCE_BY_SCHEMA})
    advice: ClassVar = {"tools": "The engine leaves tool calls to weir. A larger model makes better ones."}
    launch: ClassVar[Callable[[list[str], str], Engine]] = EngineProcess
    """Where several workers share one engine, each puts a stand-in here."""

    def __init__(self, settings: Any, session: aiohttp.ClientSession, limits: TransportLimits, model: str) -> None:
        options = settings.model_dump(include=set(LocalSettings.model_fields) - {"type"}, exclude_none=True)
        options["model"] = model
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
        if not self.up:
            return None
        stats = await self.client.probe("/stats")
        if not stats:
            return None
        used = stats.get("kv_blocks_used", 0) / stats.get("kv_blocks_total", 1)  # Only a language model has a cache.
        return Load(stats["running"], stats["waiting"], used, stats.get("preemptions", 0))

    def _fit(self, request: Request, repairs: Repairs) -> Request:
        if request.body.get("reasoning_effort") is not None and repairs.fire(Repair.FIELD_DROPPED):
            return request.changed("reasoning_effort")
        return request

    def _batch_size(self, model: str) -> int | None:
        return _MAX_INPUTS

    async def render(self, chat: Json) -> str | None:
        return await self._prompt_from("/apply-template", chat)
