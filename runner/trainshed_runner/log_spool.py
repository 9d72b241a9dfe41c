"""A replica's streams on the node's disk, and their way to the store."""

import contextlib
import errno
import os
import threading
from pathlib import Path

from trainshed_proto.fields import as_message
from trainshed_proto.launch import ReplicaId
from trainshed_proto.limits import KIB
from trainshed_proto.logs import LOG_STREAM, SEGMENT_BYTES, STAMP_BYTES, segment_key
from trainshed_runner.core.failures import LogTail
from trainshed_runner.owner.spool_file import SpoolFile
from trainshed_shared.store import BlobStore

_TAIL_BYTES, _TAIL_LINES = 8192, 30
_EXPLAINED_BYTES = 64 * KIB


class Spool:
    def __init__(self, path: Path, replica: ReplicaId, stream: str) -> None:
        self._replica, self._stream = replica, stream
        self._file, self._writing = SpoolFile(path), threading.RLock()
        self._closed_at: int | None = None
        self._shipping = threading.Lock()
        self._segments_file = path.with_suffix(".segments")  # how many the store has whole, for a runner's successor
        self._shipped = 0
        with contextlib.suppress(OSError, ValueError):
            self._shipped = int(self._segments_file.read_bytes()) * SEGMENT_BYTES

    @property
    def size(self) -> int:
        """Asked of the file, since a replica's owner writes its log."""
        with self._writing:
            return self._file.size_on_disk + len(self._file.unwritten) if self._closed_at is None else self._closed_at

    def write(self, records: bytes) -> None:
        with self._writing:
            self._file.write(records)
            if not self._file.has_room and self._stream != LOG_STREAM:  # whoever writes a log drops its middle
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def read(self, offset: int, length: int) -> bytes:
        with self._writing:
            on_disk, end = self._file.size_on_disk, offset + length
            in_memory = self._file.unwritten[max(0, offset - on_disk) : max(0, end - on_disk)]
        return os.pread(self._file.descriptor, max(0, min(end, on_disk) - offset), offset) + in_memory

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
                if len(data) == SEGMENT_BYTES:
                    with contextlib.suppress(OSError):
                        self._segments_file.write_text(str(segment + 1))

    def close(self) -> None:
        with self._shipping, self._writing:
            self._shipped = self._closed_at = self.size
            os.close(self._file.descriptor)


class LogSpool(Spool):
    def __init__(self, path: Path, replica: ReplicaId) -> None:
        super().__init__(path, replica, LOG_STREAM)

    def append(self, text: str) -> None:
        self.write(self._file.stamped(text))

    def last_lines(self) -> list[str]:
        return [as_message(line) for line in self._lines_from(self.size - _TAIL_BYTES) if line.strip()][-_TAIL_LINES:]

    def tail(self, command_began: int) -> LogTail:
        """Of what the command printed, which begins at that offset."""
        tail = LogTail()
        tail.feed("\n".join(self._lines_from(max(command_began - 1, self.size - _EXPLAINED_BYTES))))
        return tail

    def _lines_from(self, offset: int) -> list[str]:
        """Those that begin after it."""
        try:
            records = self.read(max(0, offset), self.size).split(b"\n")[offset > 0 : -1]
        except OSError:  # a broken disk must not keep the job from ending
            return []
        return [record[STAMP_BYTES:].decode(errors="replace") for record in records]
