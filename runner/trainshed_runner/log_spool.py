"""A replica's streams on the node's disk, and their way to the store."""

import errno
import os
import threading
import time
from pathlib import Path

from trainshed_proto.fields import as_message
from trainshed_proto.launch import ReplicaId
from trainshed_proto.limits import MIB
from trainshed_proto.logs import LOG_STREAM, SEGMENT_BYTES, STAMP_BYTES, segment_key
from trainshed_shared.store import BlobStore

_OVERFLOW_BYTES = 64 * MIB
_TAIL_BYTES, _TAIL_LINES = 8192, 30


class Spool:
    def __init__(self, path: Path, replica: ReplicaId, stream: str) -> None:
        self._replica, self._stream = replica, stream
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        self.size = os.fstat(self._descriptor).st_size
        self._overflow = bytearray()  # the end of the stream, while the disk has no room for it
        self._writing = threading.Lock()
        self._shipped = 0
        self._shipping = threading.Lock()

    def write(self, records: bytes) -> None:
        with self._writing:
            self._overflow += records
            self.size += len(records)
            try:
                while self._overflow:
                    del self._overflow[: os.write(self._descriptor, self._overflow)]
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT) or len(self._overflow) > _OVERFLOW_BYTES:
                    raise

    def read(self, offset: int, length: int) -> bytes:
        with self._writing:
            on_disk, end = self.size - len(self._overflow), min(offset + length, self.size)
            in_memory = self._overflow[max(0, offset - on_disk) : max(0, end - on_disk)]
        return os.pread(self._descriptor, max(0, min(end, on_disk) - offset), offset) + in_memory

    @property
    def is_shipped(self) -> bool:
        return self._shipped >= self.size

    def ship(self, store: BlobStore) -> None:
        """Store all that was written so far. The last segment is written again each time it has grown."""
        with self._shipping:
            goal = self.size
            while self._shipped < goal:
                segment = self._shipped // SEGMENT_BYTES
                data = self.read(segment * SEGMENT_BYTES, SEGMENT_BYTES)
                store.put(segment_key(self._replica, segment, self._stream), data)
                self._shipped = segment * SEGMENT_BYTES + len(data)

    def close(self) -> None:
        with self._shipping:
            self._shipped = self.size
            os.close(self._descriptor)


class LogSpool(Spool):
    def __init__(self, path: Path, replica: ReplicaId) -> None:
        super().__init__(path, replica, LOG_STREAM)
        self._stamp = 0

    def append(self, text: str) -> None:
        self._stamp = max(self._stamp, time.time_ns() // 1_000_000)  # the clock may step back; the log must not
        stamp = b"%013d " % self._stamp
        records = stamp + text.encode()[:-1].replace(b"\n", b"\n" + stamp) + b"\n"
        self.write(records)

    def last_lines(self) -> list[str]:
        start = max(0, self.size - _TAIL_BYTES)
        try:
            records = self.read(start, _TAIL_BYTES).split(b"\n")[bool(start) : -1]
        except OSError:  # a broken disk must not keep the job from ending
            return []
        lines = (record[STAMP_BYTES:].decode(errors="replace") for record in records)
        return [as_message(line) for line in lines if line.strip()][-_TAIL_LINES:]
