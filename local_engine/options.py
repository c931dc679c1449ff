"""What the user can set. `None` and "auto" leave the choice to the engine."""

import argparse
from dataclasses import dataclass
from typing import NoReturn

from local_engine.errors import SetupError


@dataclass(frozen=True)
class Options:
    model: str
    socket: str = ""
    device: str = "auto"
    dtype: str = "auto"
    max_context: int | None = None
    cache_mib: int | None = None
    max_batch: int = 32
    max_queue: int = 256
    threads: int | None = None


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SetupError(f"Correct the engine's options: {message}.")


def _count(text: str, least: int = 1) -> int:
    if not text.isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(f"expected a whole number of at least {least}, got {text!r}")
    return int(text)


def parse_options(arguments: list[str]) -> Options:
    parser = _Parser(
        prog="python -P -m local_engine",
        description="Serve a model on a Unix socket until standard input closes.",
        argument_default=argparse.SUPPRESS,
    )
    parser.add_argument("--model", required=True, help="a Hugging Face name or a folder")
    parser.add_argument("--socket", required=True, help="where to listen")
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"])
    parser.add_argument("--dtype", choices=["auto", "int8", "float16", "bfloat16", "float32"])
    parser.add_argument("--max-context", type=_count, help="tokens in a prompt and its reply")
    parser.add_argument("--cache-mib", type=_count, help="size of the KV cache")
    parser.add_argument("--max-batch", type=_count, help="sequences that run together")
    parser.add_argument("--max-queue", type=lambda text: _count(text, 0), help="sequences that may wait")
    parser.add_argument("--threads", type=_count)
    return Options(**vars(parser.parse_args(arguments)))
