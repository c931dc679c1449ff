"""What the user can set. `None` and "auto" leave the choice to the engine."""

import argparse
import re
from dataclasses import dataclass
from typing import NoReturn

from local_engine.errors import SetupError


@dataclass(frozen=True)
class Options:
    """The engine's command line."""

    model: str
    socket: str = ""
    device: str = "auto"
    dtype: str = "auto"
    model_impl: str = "auto"
    max_context: int | None = None
    cache_mib: int | None = None
    max_batch: int | None = None
    max_queue: int = 256
    threads: int | None = None


class _Parser(argparse.ArgumentParser):
    """Reports a mistake in one sentence, as the engine reports the rest."""

    def error(self, message: str) -> NoReturn:
        raise SetupError(f"Correct the engine's options: {message}.")


def _count(text: str, least: int = 1) -> int:
    if not text.isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(f"expected a whole number of at least {least}, got {text!r}")
    return int(text)


def _device(text: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", text):
        raise argparse.ArgumentTypeError(f"expected auto, cpu, cuda or cuda:N, got {text!r}")
    return text


def parse_options(arguments: list[str]) -> Options:
    parser = _Parser(
        prog="python -P -m local_engine",
        description="Serve a model on a Unix socket until standard input closes.",
        argument_default=argparse.SUPPRESS,
    )
    parser.add_argument("--model", required=True, help="a Hugging Face name or a folder")
    parser.add_argument("--socket", required=True, help="where to listen")
    parser.add_argument("--device", type=_device, help="auto, cpu, cuda, or cuda:N for one of several GPUs")
    parser.add_argument("--dtype", choices=["auto", "int8", "float16", "bfloat16", "float32"])
    parser.add_argument("--model-impl", choices=["auto", "transformers"], help="whose definition of the model runs")
    parser.add_argument("--max-context", type=_count, help="tokens in a prompt and its reply")
    parser.add_argument("--cache-mib", type=_count, help="size of the KV cache")
    parser.add_argument("--max-batch", type=_count, help="sequences that run together")
    parser.add_argument("--max-queue", type=lambda text: _count(text, 0), help="sequences that may wait")
    parser.add_argument("--threads", type=_count)
    return Options(**vars(parser.parse_args(arguments)))
