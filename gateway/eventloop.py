"""The event loop of a process of weir's."""

import asyncio
import gc
import sys
from collections.abc import Callable, Coroutine
from typing import Any


def run(work: Coroutine[Any, Any, int]) -> int:
    """To be called once the imports are done."""
    new_loop: Callable[[], asyncio.AbstractEventLoop] | None = None
    if sys.platform != "win32":
        from uvloop import new_event_loop as new_loop
    gc.freeze()  # What exists now lives for ever, so the collector need never look at it.
    gc.set_threshold(5000, 2, 2)  # At the usual 700, it walks each request's JSON, which is freed without its help.
    with asyncio.Runner(loop_factory=new_loop) as runner:
        return runner.run(work)
