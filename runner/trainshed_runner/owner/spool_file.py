"""An append-only file on the node's disk, such as a replica's log."""

import contextlib
import os
import time
from pathlib import Path

from trainshed_proto.limits import MIB

_UNWRITTEN_BYTES = 64 * MIB
_STAMP = b"%013d "
STAMP_BYTES = len(_STAMP % 0)


class SpoolFile:
    def __init__(self, path: Path) -> None:
        self.descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        self.unwritten = bytearray()  # the end of the stream, while the disk has no room for it
        self._stamp = 0

    @property
    def size_on_disk(self) -> int:
        return os.fstat(self.descriptor).st_size

    @property
    def has_room(self) -> bool:
        """False once so much waits for the disk that the caller should write no more."""
        return len(self.unwritten) < _UNWRITTEN_BYTES

    def write(self, records: bytes) -> None:
        self.unwritten += records
        with contextlib.suppress(OSError):
            while self.unwritten:
                del self.unwritten[: os.write(self.descriptor, self.unwritten)]

    def stamped(self, text: str) -> bytes:
        """Whole lines as a log's records."""
        self._stamp = max(self._stamp, time.time_ns() // 1_000_000)  # the clock may step back; the log must not
        stamp = _STAMP % self._stamp
        return stamp + text.encode()[:-1].replace(b"\n", b"\n" + stamp) + b"\n"
