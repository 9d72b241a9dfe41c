"""A folder that a job writes to: what has changed in it, and reading its files while the job goes on."""

import contextlib
import itertools
import os
import shutil
import stat
import threading
import time
from collections.abc import Callable, Container, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from trainshed_proto import limits
from trainshed_runner.outputs.copies import LARGE_BYTES, copy_file
from trainshed_runner.outputs.formats import Verdict
from trainshed_runner.outputs.names import Kind
from trainshed_runner.outputs.states import CLOCK_TICK_SECONDS, FileState, Stamp, state_of
from trainshed_runner.outputs.walk import LeftOut, Listed, opened, scan
from trainshed_runner.outputs.workdir import Workdir
from trainshed_shared.folders import remove_tree

_ROOM_LEFT, _ROOM_LEFT_BYTES = 3, limits.GIB  # a copy leaves the job that many times its size, and this much more


FileVersion = tuple[str, int, int, int]


def version_of(path: str, state: FileState) -> FileVersion:
    return path, state.stamp.inode, state.stamp.size, state.stamp.modified_ns


class ChangedError(Exception):
    """The file no longer holds that version."""


class Reading(NamedTuple):
    descriptor: int
    check: Callable[[], None]  # raises ChangedError once it is no longer that version


class _Copy(NamedTuple):
    file: Path
    is_whole: Future[bool]
    is_discarded: threading.Event

    def discard(self) -> None:
        self.is_discarded.set()
        self.is_whole.add_done_callback(lambda _: self.file.unlink(missing_ok=True))


class Source:
    def __init__(self, folder: Path, aliases: Sequence[str] = (), workdir: Workdir | None = None) -> None:
        self.folder, self.workdir, self._aliases = folder, workdir, aliases
        self.files: dict[str, FileState] = {}
        self.left_out: list[LeftOut] = []
        self.look_seconds = 0.0  # of CPU time, for the last
        self._copies: dict[FileVersion, _Copy] = {}
        self._in_background = ThreadPoolExecutor(1)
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
    def reading(self, path: str, state: FileState, *, as_it_is: bool = False) -> Iterator[Reading]:
        """Raises ChangedError, also afterwards, unless it gave that version. One that grows may have grown.

        A large file is read itself while it lasts, as its copy may be unfinished, and is not in memory.
        """
        copy = self._copies.get(version_of(path, state))
        if not copy and time.time() - state.stamp.changed_ns / 1e9 < CLOCK_TICK_SECONDS:
            time.sleep(CLOCK_TICK_SECONDS)
        with contextlib.ExitStack() as stack:
            try:
                if copy and state.stamp.size >= LARGE_BYTES and self._lasts(path, state):
                    place, as_it_is = (self.folder, state.disk_path or path), False
                elif copy and copy.is_whole.result():
                    place, as_it_is = (copy.file.parent, copy.file.name), True
                else:
                    place = self.folder, state.disk_path or path
                descriptor = stack.enter_context(opened(*place))
            except OSError:
                raise ChangedError from None
            (check := partial(_check, descriptor, state, as_it_is))()
            yield Reading(descriptor, check)
            check()

    def keep(self, path: str, state: FileState) -> None:
        """Copies this version, so that the job may overwrite or delete it before it is stored.

        A large one is copied in the background, while its upload begins.
        """
        if (key := version_of(path, state)) in self._copies:
            return
        with contextlib.suppress(ChangedError, OSError), self.reading(path, state) as original:
            copy = _Copy(next(self._copy_names), Future(), threading.Event())
            make = partial(self._make, copy, os.dup(original.descriptor), state)
            if state.stamp.size >= LARGE_BYTES:
                self._in_background.submit(make)
            else:
                make()
            self._copies[key] = copy

    @property
    def kept(self) -> list[FileVersion]:
        return list(self._copies)

    def keep_only(self, wanted: Container[FileVersion]) -> None:
        for key in [key for key in self._copies if key not in wanted]:
            self._copies.pop(key).discard()

    def _lasts(self, path: str, state: FileState) -> bool:
        with contextlib.suppress(OSError, ChangedError), opened(self.folder, state.disk_path or path) as descriptor:
            _check(descriptor, state, as_it_is=False)
            return True
        return False

    def _make(self, copy: _Copy, descriptor: int, state: FileState) -> None:
        def check() -> None:
            _check(descriptor, state, as_it_is=False)
            if copy.is_discarded.is_set():
                raise ChangedError

        is_whole = False
        try:
            check()
            if shutil.disk_usage(self.folder).free >= (1 + _ROOM_LEFT) * state.stamp.size + _ROOM_LEFT_BYTES:
                copy_file(descriptor, copy.file, check)
                is_whole = True
        except (ChangedError, OSError):
            copy.file.unlink(missing_ok=True)
        finally:
            os.close(descriptor)
            copy.is_whole.set_result(is_whole)


def _check(descriptor: int, state: FileState, as_it_is: bool) -> None:
    now = Stamp.of(os.fstat(descriptor))
    may_grow = state.is_open or (state.kind <= Kind.LOOSE and state.verdict == Verdict.TEXT)
    has_grown = now.inode == state.stamp.inode and now.size >= state.stamp.size
    if not (as_it_is or state.stamp.is_same_write(now) or (may_grow and has_grown)):
        raise ChangedError
