"""A folder that a job writes to: what has changed in it, and reading its files while the job goes on."""

import contextlib
import itertools
import os
import shutil
import stat
import threading
import time
from collections.abc import Container, Iterator, Sequence
from pathlib import Path

from trainshed_proto import limits
from trainshed_runner.outputs.formats import Verdict
from trainshed_runner.outputs.leases import ReadLease
from trainshed_runner.outputs.names import Kind
from trainshed_runner.outputs.states import CLOCK_TICK_SECONDS, FileState, Stamp, state_of
from trainshed_runner.outputs.walk import LeftOut, Listed, opened, scan
from trainshed_runner.outputs.workdir import Workdir
from trainshed_shared.folders import remove_tree
from trainshed_shared.system_calls import copy_file_range

_COPY_BYTES = 32 * limits.MIB
_ROOM_LEFT, _ROOM_LEFT_BYTES = 3, limits.GIB  # a copy leaves the job that many times its size, and this much more
# Less is copied in a moment. More might not be copied before the kernel stops keeping the writer waiting.
_LEASED_FROM_BYTES, _MOST_LEASED_BYTES = 64 * limits.MIB, 8 * limits.GIB
_LONGEST_LEASE_SECONDS = 60


FileVersion = tuple[str, int, int, int]


def version_of(path: str, state: FileState) -> FileVersion:
    return path, state.stamp.inode, state.stamp.size, state.stamp.modified_ns


class ChangedError(Exception):
    """The file no longer holds that version."""


class Source:
    def __init__(self, folder: Path, aliases: Sequence[str] = (), workdir: Workdir | None = None) -> None:
        self.folder, self.workdir, self._aliases = folder, workdir, aliases
        self.files: dict[str, FileState] = {}
        self.left_out: list[LeftOut] = []
        self.look_seconds = 0.0  # of CPU time, for the last
        self._copies: dict[FileVersion, Path] = {}
        self._leases: dict[FileVersion, tuple[ReadLease, FileState]] = {}
        self._takes_leases, self._ending_leases = True, threading.Lock()
        remove_tree(copies := folder.with_name(f"{folder.name}.copies"))  # an earlier runner's
        self._copy_names = (copies / str(number) for number in itertools.count())

    def look(self) -> dict[str, FileState | None]:
        """Returns what has changed, with None for a file that is gone."""
        changes: dict[str, FileState | None] = {}
        began = time.thread_time()
        present, left_out = set[str](), list[LeftOut]()
        for item in self.workdir.scan() if self.workdir else scan(self.folder):
            if len(present) >= limits.OUTPUT_FILES:
                left_out.insert(0, LeftOut(item.path, f"it and all after it pass {limits.OUTPUT_FILES:,} files"))
                break
            if isinstance(found := item if isinstance(item, LeftOut) else self._state_of(item), LeftOut):
                left_out.append(found)
            elif found:
                present.add(item.path)
                if found != self.files.get(item.path):
                    changes[item.path] = self.files[item.path] = found
        for path in self.files.keys() - present:
            changes[path] = None
            del self.files[path]
        self.left_out, self.look_seconds = left_out, time.thread_time() - began
        return changes

    def _state_of(self, item: Listed) -> FileState | LeftOut | None:
        known = self.files.get(item.path)
        if known and not known.is_open and known.stamp == Stamp.of(item.status):
            return known
        if self.workdir and not self.workdir.has_made(item):
            return None
        try:
            return state_of(item, self.workdir.aliases_for(item) if self.workdir else self._aliases)
        except FileNotFoundError:
            return None
        except (OSError, ValueError) as error:
            # Beside the code, such a link leads to the data or the output, and the script makes it again.
            return None if self.workdir and stat.S_ISLNK(item.status.st_mode) else LeftOut.for_error(item.path, error)

    @contextlib.contextmanager
    def reading(self, path: str, state: FileState, *, as_it_is: bool = False) -> Iterator[int]:
        """Raises ChangedError, also afterwards, unless it gave that version. One that grows may have grown."""
        key = version_of(path, state)
        if key not in self._copies and time.time() - state.stamp.changed_ns / 1e9 < CLOCK_TICK_SECONDS:
            time.sleep(CLOCK_TICK_SECONDS)
        with contextlib.ExitStack() as stack:
            try:
                with self._ending_leases:
                    if copy := self._copies.get(key):
                        descriptor, is_safe = stack.enter_context(opened(copy.parent, copy.name)), True
                    elif key in self._leases:
                        descriptor, is_safe = os.dup(self._leases[key][0].descriptor), False
                        stack.callback(os.close, descriptor)
                    else:
                        descriptor, is_safe = (
                            stack.enter_context(opened(self.folder, state.disk_path or path)),
                            as_it_is,
                        )
            except OSError:
                raise ChangedError from None
            _check(descriptor, state, is_safe)
            yield descriptor
            _check(descriptor, state, is_safe)

    def keep(self, path: str, state: FileState) -> None:
        """So that the job may overwrite or delete this version before it is stored.

        A large file gets a lease, since most are stored long before that and then need no copy.
        """
        size, key = state.stamp.size, version_of(path, state)
        if key in self.kept or not self._has_room((1 + _ROOM_LEFT) * size):
            return
        leased = sum(each.stamp.size for _, each in self._leases.values())
        if self._takes_leases and _LEASED_FROM_BYTES <= size <= _MOST_LEASED_BYTES - leased:
            with contextlib.suppress(ChangedError, OSError), self.reading(path, state) as descriptor:
                self._leases[key] = ReadLease(descriptor), state
        if key not in self._leases:
            self._copy(path, state)

    @property
    def kept(self) -> list[FileVersion]:
        return [*self._copies, *self._leases]

    def has_copy(self, path: str, state: FileState) -> bool:
        return version_of(path, state) in self._copies

    def keep_only(self, wanted: Container[FileVersion]) -> None:
        """Call it often, since the job may be waiting to overwrite a leased file."""
        for key in [key for key in self._copies if key not in wanted]:
            self._copies.pop(key).unlink(missing_ok=True)
        for key in [key for key in self._leases if key not in wanted]:
            self._end_lease(key)
        if self._takes_leases:
            self._replace_leases_with_copies()

    def let_writers_in(self) -> None:
        """For good, as nobody will look any more. A leased file that the job has deleted can still be read."""
        self._takes_leases = False
        for lease, _ in self._leases.values():
            lease.let_writers_in()

    def _replace_leases_with_copies(self) -> None:
        """Where the upload is slow. And a job that has once had to wait gets copies from then on."""
        waited_for = [key for key, (lease, _) in self._leases.items() if lease.has_a_writer]
        self._takes_leases = not waited_for
        for key in dict.fromkeys([*waited_for, *self._leases]):
            lease, state = self._leases[key]
            if waited_for or time.monotonic() - lease.taken_at > _LONGEST_LEASE_SECONDS:
                try:
                    if self._has_room(state.stamp.size):
                        self._copy(key[0], state)
                finally:
                    self._end_lease(key)

    def _end_lease(self, key: FileVersion) -> None:
        with self._ending_leases:
            self._leases.pop(key)[0].close()

    def _has_room(self, size: int) -> bool:
        return shutil.disk_usage(self.folder).free >= size + _ROOM_LEFT_BYTES

    def _copy(self, path: str, state: FileState) -> None:
        copy = next(self._copy_names)
        try:
            copy.parent.mkdir(exist_ok=True)
            with self.reading(path, state) as source, copy.open("wb") as target:
                while copy_file_range(source, target.fileno(), _COPY_BYTES):
                    _check(source, state, as_it_is=False)
            self._copies[version_of(path, state)] = copy
        except (ChangedError, OSError):
            copy.unlink(missing_ok=True)


def _check(descriptor: int, state: FileState, as_it_is: bool) -> None:
    now = Stamp.of(os.fstat(descriptor))
    may_grow = state.is_open or (state.kind <= Kind.LOOSE and state.verdict == Verdict.TEXT)
    has_grown = now.inode == state.stamp.inode and now.size >= state.stamp.size
    if not (as_it_is or state.stamp.is_same_write(now) or (may_grow and has_grown)):
        raise ChangedError
