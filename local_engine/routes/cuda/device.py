"""The GPU: whether there is one, what it can do, and what to tell the user when it fails."""

import contextlib
import logging
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch

from local_engine.errors import DeviceError, SetupError, brief
from local_engine.routes.cuda.sharing import MemoryClaim
from local_engine.routes.route import CacheRoom, RouteUnavailableError, require_memory

CACHE_SHARE = 0.85  # Of the memory that the weights leave free.
LARGE_CARD = 39 << 30
DRIVER_FILES = (Path("/dev/nvidiactl"), Path("/proc/driver/nvidia/version"))
OLDEST_DRIVER = {"12": 525, "13": 580}  # By CUDA's major version.

log = logging.getLogger(__name__)


class Card(NamedTuple):
    """What the kernels' launches and the defaults depend on."""

    capability: int  # 80 for sm_80.
    processors: int
    memory: int

    @property
    def triton_has_tensor_cores(self) -> bool:
        return self.capability >= 80

    @property
    def default_batch(self) -> int:
        return 256 if self.memory >= LARGE_CARD else 64


@dataclass(frozen=True)
class Gpu:
    """A GPU that a model is being loaded on."""

    card: Card
    dtype_name: str
    claim: MemoryClaim
    device: str = "cuda"

    @property
    def dtype(self) -> torch.dtype:
        dtype: torch.dtype = getattr(torch, self.dtype_name)
        return dtype

    def require_memory(self, needed: int) -> None:
        require_memory(needed, torch.cuda.mem_get_info()[0], "GPU memory")

    @contextlib.contextmanager
    def cache_room(self, working: int) -> Iterator[CacheRoom]:
        """Call it once the weights are loaded, and allocate the cache inside the block."""
        with self.claim.turn() as engines:
            free = torch.cuda.mem_get_info()[0]
            yield CacheRoom(free - working, int((free // engines - working) * CACHE_SHARE))


def wants_gpu(device: str, dtype: str) -> bool:
    """Warns if there is a card that torch cannot use."""
    if device == "cpu" or (device == "auto" and dtype == "int8"):
        return False
    if dtype == "int8":
        raise SetupError("The int8 route runs only on a CPU: leave the dtype at auto.")
    with warnings.catch_warnings(record=True, action="always") as caught:
        if torch.cuda.is_available():
            return True
    problem = _why_no_device([brief(Exception(warning.message)) for warning in caught or ()])
    if device != "auto":
        raise SetupError(problem)
    if any(path.exists() for path in DRIVER_FILES):
        log.warning("Using the CPU, although this machine has an NVIDIA driver. %s", problem)
    return False


def _why_no_device(reasons: list[str]) -> str:
    cuda = torch.version.cuda
    if cuda is None:
        return "This torch sees no CUDA device, because it is a CPU build: install a CUDA build, or use the CPU."
    reason = f" ({reasons[0]})" if reasons else ""
    oldest = OLDEST_DRIVER.get(cuda.partition(".")[0])
    driver = f"driver {oldest} or later" if oldest else "a driver of that version"
    return (
        f"This torch sees no CUDA device{reason}. It is built for CUDA {cuda}, which needs {driver}: "
        "check the device's number, update the driver, or install torch for an older CUDA."
    )


@contextlib.contextmanager
def opened_gpu(dtype_name: str) -> Iterator[Gpu]:
    """Turns each failure of the device inside the block into a `DeviceError`."""
    try:
        with MemoryClaim() as claim:
            # cuDNN builds a plan for each length of context, which in decoding is one for each token.
            torch.backends.cuda.enable_cudnn_sdp(False)
            if dtype_name == "auto":
                dtype_name = "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
            found = torch.cuda.get_device_properties(0)
            yield Gpu(
                Card(10 * found.major + found.minor, found.multi_processor_count, found.total_memory), dtype_name, claim
            )
    except (RuntimeError, RouteUnavailableError, torch.cuda.DeferredCudaCallError) as error:
        raise DeviceError(f"The GPU cannot be used ({brief(error)}): {_remedy(error)}, or use the CPU.") from error


def _remedy(error: Exception) -> str:
    """Only torch's allocator has a class of error to itself. The driver and cuBLAS are known by their words."""
    if isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error) or "ALLOC_FAILED" in str(error):
        return "free some of its memory, choose a smaller cache or model"
    if "no kernel image" in str(error):
        return "install a build of torch that supports this card"
    return "check its driver and free memory, try the float32 dtype"
