"""Compiles the kernel for this processor, keeps the result, and loads it. The structs mirror `kernel.h`."""

import ctypes
import hashlib
import os
import platform
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from ctypes import c_float, c_int, c_int32, c_size_t, c_void_p
from pathlib import Path

from torch import Tensor

from local_engine.errors import brief
from local_engine.model.batch import Batch
from local_engine.routes.route import RouteUnavailableError

SOURCES = Path(__file__).parent
FLAGS = ("-O2", "-std=gnu11", "-ffp-contract=fast", "-fno-math-errno", "-fPIC", "-shared", "-pthread")
THIS_PROCESSOR = ("-march=native",) if platform.machine() == "x86_64" else ()
BATCH_FIELDS = ("tokens", "positions", "slots", "outputs", "starts", "table_starts", "tables")


class Step(ctypes.Structure):
    """The sizes and the batch that all of a program's instructions share."""

    _fields_ = (
        *((name, c_int32) for name in ("heads", "kv_heads", "head_dim", "block_stride")),
        ("epsilon", c_float),
        *((name, c_void_p) for name in ("rotation", "scratch")),
        *((name, c_int32) for name in ("token_count", "output_count", "sequence_count")),
        *((name, c_void_p) for name in BATCH_FIELDS),
    )


class Instruction(ctypes.Structure):
    """One operation, with the addresses of its operands."""

    _fields_ = (
        *((name, c_void_p) for name in ("run", "source", "target")),
        *((name, c_int32) for name in ("in_width", "out_width", "outputs_only", "accumulate", "window")),
        *((name, c_float) for name in ("scale", "softcap")),
        *((name, c_void_p) for name in ("weight", "bias", "query_norm", "key_norm", "sinks", "keys", "values")),
    )


def instruction(library: ctypes.CDLL, name: str, **fields: Tensor | float | None) -> Instruction:
    """The caller keeps the tensors alive, since only their addresses are held."""
    values = {field: value.data_ptr() if isinstance(value, Tensor) else value for field, value in fields.items()}
    return Instruction(run=ctypes.cast(getattr(library, f"weir_{name}"), c_void_p), **values)


def step_of(batch: Batch, **constants: float | None) -> Step:
    addresses = {name: getattr(batch, name).data_ptr() for name in BATCH_FIELDS}
    return Step(
        token_count=len(batch.tokens),
        output_count=len(batch.outputs),
        sequence_count=len(batch.chunks),
        **addresses,
        **constants,
    )


def load_library(target: Sequence[str] = THIS_PROCESSOR) -> ctypes.CDLL:
    command = [*shlex.split(os.environ.get("CC") or "cc"), *FLAGS, *target]
    try:
        library = _cached_or_built(command)
    except subprocess.CalledProcessError as error:
        lines = error.stderr.decode(errors="replace").splitlines()
        reason = next((line for line in lines if "error" in line), f"{command[0]} failed")
        raise RouteUnavailableError(f"its kernel does not compile: {reason}") from error
    except OSError as error:
        raise RouteUnavailableError(f"it needs a C compiler: {brief(error)}") from error
    library.weir_matrix_bytes.restype = library.weir_scratch_bytes.restype = c_size_t
    library.weir_pack.argtypes = (c_void_p, c_void_p, c_int, c_int)
    return library


def _cached_or_built(command: list[str]) -> ctypes.CDLL:
    # The predefined macros name the compiler and the processor's features, so a shared home folder is safe.
    macros = _run([*command, "-dM", "-E", "-x", "c", os.devnull])
    sources = b"".join(path.read_bytes() for path in sorted(SOURCES.glob("*.[ch]")))
    name = f"kernel-{hashlib.sha256(macros + sources + shlex.join(command).encode()).hexdigest()[:16]}.so"
    try:
        return _open(command, Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "weir" / name)
    except (OSError, RuntimeError):  # There is no home to write to.
        with tempfile.TemporaryDirectory() as folder:
            return _open(command, Path(folder) / name)


def _open(command: list[str], path: Path) -> ctypes.CDLL:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            built = Path(folder) / path.name
            _run([*command, *map(str, sorted(SOURCES.glob("*.c"))), "-o", str(built), "-lm"])
            built.replace(path)
    return ctypes.CDLL(str(path))


def _run(command: list[str]) -> bytes:
    return subprocess.run(command, check=True, stdin=subprocess.DEVNULL, capture_output=True).stdout
