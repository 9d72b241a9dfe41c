"""An append-only file on the node's disk, such as a replica's log."""

import errno
import os
import time
from pathlib import Path

from trainshed_proto.limits import MIB

_UNWRITTEN_BYTES = 64 * MIB


class SpoolFile:
    def __init__(self, path: Path) -> None:
        self.descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        self.unwritten = bytearray()  # the end of the stream, while the disk has no room for it
        self._stamp = 0

    @property
    def size_on_disk(self) -> int:
        return os.fstat(self.descriptor).st_size

    def write(self, records: bytes) -> None:
        self.unwritten += records
        try:
            while self.unwritten:
                del self.unwritten[: os.write(self.descriptor, self.unwritten)]
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT) or len(self.unwritten) > _UNWRITTEN_BYTES:
                raise

    def stamped(self, text: str) -> bytes:
        """Whole lines as a log's records."""
        self._stamp = max(self._stamp, time.time_ns() // 1_000_000)  # the clock may step back; the log must not
        stamp = b"%013d " % self._stamp
        return stamp + text.encode()[:-1].replace(b"\n", b"\n" + stamp) + b"\n"
