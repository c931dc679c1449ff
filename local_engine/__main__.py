"""The engine's process.

It listens only once it is warm. It exits as soon as its standard input closes, whatever it is doing, so it cannot
outlive its parent. Status 2 means that the user must act, and the last line of standard error says how.
"""

import contextlib
import logging
import os
import signal
import sys
import threading
from pathlib import Path
from typing import NoReturn

from local_engine.errors import SetupError, brief
from local_engine.machine import select_gpu
from local_engine.options import Options, parse_options

ENVIRONMENT = {
    # OpenMP's threads spin for milliseconds by default, which is ruinous on cores that others use too.
    "GOMP_SPINCOUNT": "3000",
    "KMP_BLOCKTIME": "0",
    "TOKENIZERS_PARALLELISM": "false",
}


def main() -> NoReturn:
    logging.basicConfig(format="%(levelname)s %(message)s")
    logging.getLogger("local_engine").setLevel(logging.INFO)
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    try:
        options = parse_options(sys.argv[1:])
        _exit_when_told(Path(options.socket))
        select_gpu(options.device)
        _serve(options)
    except SetupError as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(2)
    except Exception:
        logging.getLogger("local_engine").exception("The engine crashed.")
    os._exit(1)


def _exit_when_told(socket: Path) -> None:
    """Nothing needs saving, so there is no shutdown: waiting for a step or a download could take minutes."""

    def leave(*_: object) -> NoReturn:
        with contextlib.suppress(OSError):
            if socket.is_socket():
                socket.unlink()
        os._exit(0)

    def watch_input() -> None:
        with contextlib.suppress(OSError):
            while os.read(0, 4096):
                pass
        leave()

    signal.signal(signal.SIGTERM, leave)
    signal.signal(signal.SIGINT, leave)
    threading.Thread(target=watch_input, name="stdin", daemon=True).start()


def _serve(options: Options) -> None:
    try:
        from local_engine.api.server import serve
        from local_engine.startup import load

        model = load(options)  # It may import transformers.
    except ImportError as error:
        raise SetupError(
            f"The bundled engine cannot load its libraries ({brief(error)}): "
            "run `pip install '.[local]'` in weir's folder."
        ) from error
    serve(model, options)


if __name__ == "__main__":
    main()
