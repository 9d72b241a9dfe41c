"""An empty file that holds disk space, and gives it to the servers and the supervisor when the disk is full."""

import contextlib
import os
import shutil
import time
from pathlib import Path

from trainshed_proto.limits import MIB
from trainshed_shared.disks import SERVERS_GET_BYTES, SERVERS_NEED_BYTES, free_bytes

_MOST_BYTES, _MOST_OF_THE_DISK = 256 * MIB, 0.25
_START_BYTES = 64 * MIB  # Ray's head takes 26 MiB, and PostgreSQL may have to recover
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 2, 300


class Reserve:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._pause, self._next_release = _FIRST_PAUSE_SECONDS, 0.0

    @property
    def size(self) -> int:
        try:
            return self._file.stat().st_size
        except FileNotFoundError:
            return 0

    def release_for_a_start(self) -> None:
        if (lacking := _START_BYTES - free_bytes(self._file)) > 0:
            self._resize(max(0, self.size - lacking))

    def adjust(self) -> int:
        """Release a part if the disk is full, or take back what is free again. Returns the bytes released.

        What has filled the disk may take each part at once. So the pauses grow, and the last part is kept for a start.
        """
        size, free = self.size, free_bytes(self._file)
        whole = min(_MOST_BYTES, int(shutil.disk_usage(self._file.parent).total * _MOST_OF_THE_DISK))
        wanted = min(max(size + free - SERVERS_GET_BYTES, _START_BYTES), whole)
        if free > SERVERS_GET_BYTES:
            self._resize(min(wanted, size + free - SERVERS_GET_BYTES))
        elif free < SERVERS_NEED_BYTES and wanted < size and time.monotonic() >= self._next_release:
            self._resize(wanted)
            self._next_release = time.monotonic() + self._pause
            self._pause = min(4 * self._pause, _LONGEST_PAUSE_SECONDS)
            return size - wanted
        if self.size >= whole:
            self._pause, self._next_release = _FIRST_PAUSE_SECONDS, 0
        return 0

    def _resize(self, size: int) -> None:
        with contextlib.suppress(OSError):  # somebody else was quicker to take the space
            if size < (before := self.size):
                os.truncate(self._file, size)
            elif size > before:
                with self._file.open("ab") as file:
                    os.posix_fallocate(file.fileno(), before, size - before)
