"""A node's bounded cache of folders: inputs, environments and users' own caches."""

import contextlib
import fcntl
import math
import os
import shutil
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from trainshed_shared.disks import CACHE_LEAVES_BYTES, free_inodes, inode_reserve_of, reserve_of
from trainshed_shared.folders import disk_usage_of, flush_to_disk, remove_tree, write_private
from trainshed_shared.memory import give_back
from trainshed_shared.process_marks import boot_id

_SIZE = ".size"  # an entry's mark: it says that the entry is whole, how large it is and, by its time, when it was used
_INDEX = ".index"
_UNFLUSHED = ".unflushed"  # it names the boot in which the entry was written, and the entry is whole only in that one
_FLUSH_AFTER_SECONDS = 3  # by then its job has started


class Cache:
    """Evicts the least recently used. An entry in use is never evicted, even if the cache is then too large.

    File locks say what is in use, so several processes can share a cache, and a crash leaves nothing held.
    """

    def __init__(self, folder: Path, most_bytes: int, *, is_one_machines: bool = False) -> None:
        self._folder, self.most_bytes, self._is_one_machines = folder, most_bytes, is_one_machines
        self._trimming = threading.Lock()
        folder.mkdir(parents=True, exist_ok=True)

    @contextlib.contextmanager
    def lease(
        self, key: str, fill: Callable[[Path], object], checkpoint: Callable[[], None], *, grows: bool = False
    ) -> Iterator[Path]:
        """The entry's folder. If it is not cached, `fill` is called with it, empty and at its final path."""
        with contextlib.ExitStack() as stack:
            stack.callback(self._evict, key, whole_too=False)  # the locks of a fill that failed
            stack.enter_context(self._locked(f"{key}.use", fcntl.LOCK_SH, checkpoint))
            if filled := not self.has(key):
                with self._locked(f"{key}.fill", fcntl.LOCK_EX, checkpoint):
                    if filled := not self.has(key):  # or another has just filled it
                        self._fill(key, fill)
            stack.callback(self._note_use, key, grows)
            if filled:
                self.trim()
            yield self._folder / key

    def add(self, key: str, fill: Callable[[Path], object], checkpoint: Callable[[], None]) -> None:
        with self.lease(key, fill, checkpoint):
            pass

    def move_out(self, key: str, name: str, target: Path, checkpoint: Callable[[], None]) -> bool:
        """Give an entry up for one of its files. It waits for a fill that is under way. False if there is none."""
        with contextlib.ExitStack() as stack, contextlib.suppress(OSError):
            stack.callback(self._evict, key, whole_too=False)
            stack.enter_context(self._locked(f"{key}.use", fcntl.LOCK_EX, checkpoint))
            if not self.has(key):
                return False
            (self._folder / (key + _SIZE)).unlink()
            (self._folder / key / name).rename(target)
            flush_to_disk(self._folder / key)  # or a power cut could put it back, with what was written to it since
            return True
        return False

    def hold(self, key: str) -> contextlib.AbstractContextManager[int]:
        """A descriptor that keeps a leased entry in the cache, also for a process that inherits it."""
        return self._locked(f"{key}.use", fcntl.LOCK_SH, _give_up)

    def has(self, key: str) -> bool:
        return self._is_marked(key) and (self._folder / key).is_dir()

    def flush(self, key: str) -> None:
        """In the background, so that no job waits for the disk. Should the power fail first, the entry is given up."""
        flag, text = self._folder / (key + _UNFLUSHED), f"{boot_id()} {uuid.uuid4()}"

        def flush_later() -> None:
            with contextlib.suppress(OSError):  # it has been evicted
                flush_to_disk(self._folder / key)
                if flag.read_text() == text:  # or it has been written again, and a later flush is due
                    flag.unlink()

        if self._is_one_machines:  # another would take our boot for an earlier one of its own
            with contextlib.suppress(OSError):  # the disk is full
                _put(flag, text)
                timer = threading.Timer(_FLUSH_AFTER_SECONDS, flush_later)
                timer.daemon = True
                return timer.start()
        return flush_to_disk(self._folder / key)

    def index_of(self, key: str) -> Path:
        """A file beside the entry, which its filler may write. It is evicted with the entry."""
        return self._folder / (key + _INDEX)

    def indexed(self) -> list[str]:
        """The entries that have an index, with the last used first."""
        return [key for used, _, key in sorted(self._entries(), reverse=True) if used and self.index_of(key).exists()]

    @property
    def spare_bytes(self) -> int:
        """What its bound leaves beside the entries that are in use."""
        in_use = sum(size for _, size, _ in self._entries()) - sum(self.unused_since(math.inf).values())
        return self.most_bytes - in_use

    @property
    def lacking_bytes(self) -> int:
        """What it should give back to its disk, so that no job is ended over room that is merely cached."""
        total, _, free = shutil.disk_usage(self._folder)
        return CACHE_LEAVES_BYTES + reserve_of(total) - free

    @property
    def lacks_inodes(self) -> bool:
        return free_inodes(self._folder) < 2 * inode_reserve_of(self._folder)

    def trim(self) -> None:
        with self._trimming:
            entries = sorted(self._entries())
            excess = sum(size for _, size, _ in entries) - self.most_bytes
            for used, size, key in entries:
                # The disk is asked each time, since entries that share files free less than their sizes.
                is_due = excess > 0 or not used or self.lacking_bytes > 0 or self.lacks_inodes
                if is_due and self._evict(key, whole_too=bool(used)):
                    excess -= size

    def unused_since(self, moment: float) -> dict[str, int]:
        """The sizes of such entries, by key."""
        unused = {}
        for used, size, key in self._entries():
            if 0 < used < moment * 1e9:
                with contextlib.suppress(OSError), self._locked(f"{key}.use", fcntl.LOCK_EX, _give_up):
                    unused[key] = size
        return unused

    def drop(self, keys: Iterable[str]) -> None:
        for key in keys:
            self._evict(key, whole_too=True)

    def _is_marked(self, key: str) -> bool:
        with contextlib.suppress(FileNotFoundError):
            if not (self._folder / (key + _UNFLUSHED)).read_bytes().startswith(boot_id().encode()):
                return False
        with contextlib.suppress(FileNotFoundError):
            return (self._folder / (key + _SIZE)).stat().st_size > 0  # a power cut can leave it empty
        return False

    def _entries(self) -> Iterator[tuple[int, int, str]]:
        for lock in self._folder.glob("*.use"):
            mark, used, size = lock.with_suffix(_SIZE), 0, 0
            with contextlib.suppress(OSError, ValueError):  # being filled, or left half-filled by a crash
                if self._is_marked(lock.stem):
                    used, size = mark.stat().st_mtime_ns, int(mark.read_text())
            yield used, size, lock.stem

    def _evict(self, key: str, *, whole_too: bool) -> bool:
        mark = self._folder / (key + _SIZE)
        with contextlib.suppress(OSError), self._locked(f"{key}.use", fcntl.LOCK_EX, _give_up):
            if whole_too or not self._is_marked(key):  # asked under the lock, since a fill may have just ended
                mark.unlink(missing_ok=True)
                remove_tree(self._folder / key)
                for suffix in (_INDEX, _UNFLUSHED, ".fill", ".use"):
                    (self._folder / (key + suffix)).unlink(missing_ok=True)
                return True
        return False

    def _note_use(self, key: str, grows: bool) -> None:
        with contextlib.suppress(OSError):
            if grows:
                with self._locked(f"{key}.fill", fcntl.LOCK_EX, lambda: None):
                    self._measure(key)
            moment = time.time_ns()  # the kernel's own stamps are too coarse to order quick uses
            os.utime(self._folder / (key + _SIZE), ns=(moment, moment))

    def _fill(self, key: str, fill: Callable[[Path], object]) -> None:
        entry, mark = self._folder / key, self._folder / (key + _SIZE)
        for file in (mark, self._folder / (key + _UNFLUSHED)):
            file.unlink(missing_ok=True)
        remove_tree(entry)
        entry.mkdir()
        entry.chmod(0o755)
        try:
            fill(entry)
        except BaseException:
            remove_tree(entry)
            raise
        size = disk_usage_of(entry)
        self.flush(key)
        _put(mark, str(size))
        give_back()

    def _measure(self, key: str) -> None:
        entry, mark = self._folder / key, self._folder / (key + _SIZE)
        size = str(disk_usage_of(entry) if any(entry.iterdir()) else 0)
        if not mark.exists() or mark.read_text() != size:
            write_private(mark, size)  # durably, or a power cut would cost a user's whole cache

    @contextlib.contextmanager
    def _locked(self, name: str, kind: int, while_waiting: Callable[[], None]) -> Iterator[int]:
        path = self._folder / name
        while True:
            with path.open("a") as file:
                try:
                    fcntl.flock(file, kind | fcntl.LOCK_NB)
                    held = os.path.samestat(os.fstat(file.fileno()), path.stat())  # an eviction removes the file
                except (BlockingIOError, FileNotFoundError):
                    held = False
                if held:
                    yield file.fileno()
                    return
            while_waiting()
            time.sleep(0.05)


def _put(file: Path, text: str) -> None:
    """In one step, and without waiting for the disk."""
    draft = file.with_name(f".{file.name}.{uuid.uuid4()}")
    try:
        draft.write_text(text)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def _give_up() -> None:
    raise BlockingIOError
