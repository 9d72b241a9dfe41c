"""Holds a replica to its `resources.disk`, or, if it names none, keeps it out of the reserve of its node's disk.

Counting files is slow, so it is left to `du`, in a thread, and is done when the disk's free space gives cause.
"""

import contextlib
import fcntl
import os
import shutil
import stat
import struct
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import psutil

from trainshed_shared.disks import reserve_of
from trainshed_shared.processes import descendants_of

_LOOK_SECONDS, _LONGEST_LOOK_SECONDS = 0.2, 1.5
# Files that others delete can hide a job's growth, so one with a limit is also counted now and then.
_RECOUNT_SECONDS, _RECOUNT_REST = 2, 50
_LAST_COUNT_SECONDS = 2
_SHARE_OF_RESERVE = 1 / 4  # what a job may take of the reserve, so that the neighbours of the one at fault live
_LOCK = struct.Struct("hhqqi4x")  # struct flock

Breach = Literal["disk_limit", "disk_reserve"]


class DiskLimit(NamedTuple):
    size: int  # zero if the job names none
    home: str  # a folder that is on the disk for as long as the job runs
    folders: Sequence[str]  # those that it can write to
    user_cache: str | None = None  # which outlives it, and which its user's other jobs share
    unlocking: Sequence[str] = ()  # runs a command so that it can read the folders that the job has closed to itself


class _Count(NamedTuple):
    used: int
    taken: int  # `DiskWatch._taken` when the count began


class DiskWatch:
    def __init__(self, limit: DiskLimit) -> None:
        self.breach: Breach | None = None
        self.slowdown = 1.0
        self._limit, self._has_exited, self._is_done = limit, threading.Event(), False
        total, _, self._free = shutil.disk_usage(limit.home)
        self._reserve, self._device = reserve_of(total), Path(limit.home).stat().st_dev
        self._taken = 0  # all that the disk's free space has been seen to fall by, whoever took it
        self._cache = _UserCache(limit.user_cache)
        self._du: subprocess.Popen[bytes] | None = None
        self._prefix: Sequence[str] = ()
        self._with_room: _Count | None = None  # the last count before the reserve was touched
        self._least_since: int | None = None  # the least that it has used since then

    @contextlib.contextmanager
    def watching(self, root: psutil.Process) -> Iterator[None]:
        self._thread = threading.Thread(target=self._watch, args=[root], daemon=True)
        self._thread.start()
        try:
            yield
        finally:
            self._is_done = True
            self._has_exited.set()
            if self._du:
                self._du.kill()

    def last_breach(self) -> Breach | None:
        """For a command that has failed, perhaps because it filled the disk before it was caught."""
        self._has_exited.set()
        self._thread.join(_LAST_COUNT_SECONDS)
        return self.breach

    def _watch(self, root: psutil.Process) -> None:
        due_after, due_at, was_last = -1.0, 0.0, False
        with self._cache.joined():
            while not (self.breach or self._is_done or was_last):
                was_last = self._has_exited.is_set()
                with contextlib.suppress(OSError):  # such as a node that is out of memory for a moment
                    self._look()
                    if self._taken > due_after or time.monotonic() > due_at:
                        began, taken, free = time.monotonic(), self._taken, self._free
                        count = _Count(self._count(root), taken)
                        self._look()
                        self.breach = self._judge(count)
                        due_after = taken + self._harmless_growth(count.used, free)
                        rest = max(_RECOUNT_SECONDS * self.slowdown, _RECOUNT_REST * (time.monotonic() - began))
                        due_at = began + rest if self._limit.size else float("inf")
                self._has_exited.wait(min(_LOOK_SECONDS * self.slowdown, _LONGEST_LOOK_SECONDS))

    def _look(self) -> None:
        free = shutil.disk_usage(self._limit.home).free
        self._taken, self._free = self._taken + max(0, self._free - free), free
        self._cache.look()

    def _harmless_growth(self, used: int, free: int) -> float:
        """How much the disk may fill before the next count."""
        if self._limit.size:
            return self._limit.size - used
        # Less than half of the way to the reserve, so that no job is blamed for what it wrote long before.
        return max(free - self._reserve, self._reserve * _SHARE_OF_RESERVE) / 2

    def _judge(self, count: _Count) -> Breach | None:
        if self._limit.size:
            return "disk_limit" if count.used > self._limit.size else None
        if self._free >= self._reserve or self._with_room is None:
            self._with_room, self._least_since = count, None
            return None
        self._least_since = min(count.used, count.used if self._least_since is None else self._least_since)
        grown, share = count.used - self._with_room.used, self._reserve * _SHARE_OF_RESERVE
        is_main_cause = grown > max(share, (count.taken - self._with_room.taken) / 2)
        return "disk_reserve" if is_main_cause or count.used - self._least_since > share else None

    def _count(self, root: psutil.Process) -> int:
        processes, cache = descendants_of(root), self._limit.user_cache
        own = self._size_of(self._limit.folders) + _deleted_but_open(processes, self._device)
        return own + (self._cache.charge(self._size_of([cache]), _written_by(processes)) if cache else 0)

    def _size_of(self, folders: Sequence[str]) -> int:
        if not folders or self._is_done:
            return 0
        command = [*self._prefix, "du", "-skc", "--", *folders]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as self._du:
            size = 1024 * int([b"0", *self._du.communicate()[0].split()[-2:-1]][-1])
        if self._du.returncode == 1 and self._limit.unlocking and not self._prefix:
            self._prefix = self._limit.unlocking
            return max(size, self._size_of(folders))
        return size


class _UserCache:
    """A job answers for what its user's cache gains. If another job has it too, then only up to what it has written."""

    def __init__(self, folder: str | None) -> None:
        self._folder, self._descriptor = folder, -1
        self._was_shared = False
        self._last: tuple[int, int] | None = None
        self._charged = 0

    @contextlib.contextmanager
    def joined(self) -> Iterator[None]:
        """Each job holds a lock on the folder, by which the others know of it."""
        with contextlib.ExitStack() as stack:
            if self._folder:
                self._descriptor = os.open(self._folder, os.O_RDONLY)
                stack.callback(os.close, self._descriptor)
                self._lock(fcntl.F_OFD_SETLK, fcntl.F_RDLCK)
            yield

    def look(self) -> None:
        self._was_shared |= bool(self._folder) and self._lock(fcntl.F_OFD_GETLK, fcntl.F_WRLCK) != fcntl.F_UNLCK

    def charge(self, size: int, written: int) -> int:
        self.look()
        last_size, last_written = self._last or (size, written)
        growth = min(size - last_size, max(0, written - last_written)) if self._was_shared else size - last_size
        self._charged, self._last, self._was_shared = max(0, self._charged + growth), (size, written), False
        return self._charged

    def _lock(self, command: int, kind: int) -> int:
        with contextlib.suppress(OSError):  # a file system without locks: take it to be shared
            return int(_LOCK.unpack(fcntl.fcntl(self._descriptor, command, _LOCK.pack(kind, 0, 0, 0, 0)))[0])
        return fcntl.F_RDLCK


def _deleted_but_open(processes: Sequence[psutil.Process], device: int) -> int:
    sizes = {}
    for process in processes:
        with contextlib.suppress(OSError), os.scandir(f"/proc/{process.pid}/fd") as descriptors:
            for descriptor in descriptors:
                with contextlib.suppress(OSError):
                    # The link is read first, since asking a mounted storage for a file's size can hang.
                    if os.readlink(descriptor).endswith(" (deleted)"):  # noqa: PTH115
                        status = descriptor.stat()
                        if stat.S_ISREG(status.st_mode) and status.st_dev == device and not status.st_nlink:
                            sizes[status.st_ino] = 512 * status.st_blocks
    return sum(sizes.values())


def _written_by(processes: Sequence[psutil.Process]) -> int:
    """Each process's count includes the children that it has reaped."""
    written = 0
    for process in processes:
        with contextlib.suppress(psutil.Error, AttributeError):
            counters = process.io_counters()
            written += max(counters.write_chars, counters.write_bytes)
    return written
