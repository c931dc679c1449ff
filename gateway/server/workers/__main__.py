"""A worker's process. Its arguments are descriptors: of its link to the parent, and of the listening sockets."""

import gc
import signal
import socket
import sys


def main() -> None:
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # A terminal sends these to all, and the parent acts on them.
    gc.set_threshold(0)  # This and the next line save what they save in `cli`.
    sys.modules.setdefault("rich", None)  # type: ignore[arg-type]
    from gateway import logs
    from gateway.eventloop import run
    from gateway.server.listener import Listeners
    from gateway.server.workers.worker import run_worker

    logs.configure(sys.stdout, shared=True)
    parent, *listeners = (socket.socket(fileno=int(descriptor)) for descriptor in sys.argv[1:])
    sys.exit(run(run_worker(parent, Listeners(*listeners))))


if __name__ == "__main__":
    main()
