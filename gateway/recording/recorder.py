"""Writes recordings without ever making a request wait.

Drafts queue for one thread. When the disk cannot keep up, the queue fills and the newest are lost.
"""

import asyncio
import threading
import time
from collections import Counter
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

import structlog

from gateway.config.schema import Recording
from gateway.record import Record

if TYPE_CHECKING:
    from gateway.recording.pending import PendingRecording

QUEUE_BYTES = 32 << 20
PATIENCE = 3.0
"""Seconds that a stop waits for the disk."""
_QUIET = 60
_TOO_SLOW = "the disk is too slow"


class Recorder:
    """The queue of recordings, and the thread that writes them. Without settings it does nothing."""

    def __init__(self, settings: Recording | None) -> None:
        self._queue: SimpleQueue[PendingRecording | None] = SimpleQueue()
        self._lock = threading.Lock()
        self._waiting = self._waiting_bytes = 0
        self._losses: Counter[str] = Counter()
        self._quiet_until = 0.0
        self._thread: threading.Thread | None = None
        if settings:
            # A daemon, or a disk that hangs would keep weir from stopping.
            self._thread = threading.Thread(target=self._work, args=[settings], name="recorder", daemon=True)
            self._thread.start()

    def add(self, record: Record) -> None:
        """Called at the end of every request that has a capture."""
        if not (self._thread and (capture := record.capture) and capture.request):
            return
        from gateway.recording.pending import PendingRecording, worth_recording  # Most gateways never need it.

        if not worth_recording(record):
            return
        draft = PendingRecording(record, capture.request, record.secrets())
        with self._lock:
            if has_room := not self._waiting or self._waiting_bytes + draft.size <= QUEUE_BYTES:
                self._waiting, self._waiting_bytes = self._waiting + 1, self._waiting_bytes + draft.size
        if has_room:
            self._queue.put(draft)
        else:
            self._lose(_TOO_SLOW)

    async def close(self) -> None:
        """Writes what is left."""
        if self._thread:
            self._queue.put(None)
            await asyncio.to_thread(self._thread.join, PATIENCE)
            self._quiet_until = 0
            self._lose(_TOO_SLOW, self._waiting)

    def _work(self, settings: Recording) -> None:
        from gateway.recording.folder import Folder

        folder = Folder(Path(settings.folder), settings.max_bytes)
        try:
            folder.open()
        except (OSError, ValueError) as error:
            structlog.get_logger().warning("recording folder unusable", folder=settings.folder, why=_why(error))
        while draft := self._next():
            try:
                folder.put(draft.began, draft.finished().written())
            except Exception as error:  # noqa: BLE001 - no one recording may end the recording of all others.
                self._lose(_why(error))
            with self._lock:
                self._waiting, self._waiting_bytes = self._waiting - 1, self._waiting_bytes - draft.size
            del draft

    def _next(self) -> "PendingRecording | None":
        while True:
            try:
                return self._queue.get(timeout=_QUIET)
            except Empty:
                self._lose(_TOO_SLOW, 0)

    def _lose(self, why: str, count: int = 1) -> None:
        """The first loss is logged at once, and those that follow are summed up once a minute."""
        with self._lock:
            self._losses += Counter({why: count})
            if not self._losses or time.monotonic() < self._quiet_until:
                return
            losses, self._losses, self._quiet_until = self._losses, Counter(), time.monotonic() + _QUIET
        structlog.get_logger().warning("recordings lost", count=losses.total(), why="; ".join(losses))


def _why(error: Exception) -> str:
    """Other errors' messages can quote a prompt."""
    return error.strerror.lower() if isinstance(error, OSError) and error.strerror else type(error).__name__
