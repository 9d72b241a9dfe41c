"""One of the two folders that a replica saves: its detector, its copies on the node's disk, and its saver."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping

from msgspec.structs import replace

from trainshed_proto.limits import MIB
from trainshed_proto.paths import check_path
from trainshed_runner.outputs.detector import Detector
from trainshed_runner.outputs.formats import Verdict
from trainshed_runner.outputs.lull import Lull
from trainshed_runner.outputs.names import Kind, kind_of, shape_of, step_folder
from trainshed_runner.outputs.rounds import Commit
from trainshed_runner.outputs.saver import Objects, Saver
from trainshed_runner.outputs.source import FileVersion, Source, version_of
from trainshed_runner.outputs.states import Files, FileState, Stamp
from trainshed_runner.outputs.stored import StoredFile
from trainshed_runner.outputs.writes import Ending
from trainshed_shared.artifacts.manifest import Entry

FRAGMENT_SUFFIX = ".fragment"
_COPIED_AT_ONCE, _COPIED_SECONDS = 256, 0.25
_COPIED_UNASKED_BYTES = 16 * MIB  # a larger file is copied only if it is, or may be, a checkpoint


class WatchedFolder:
    def __init__(
        self, source: Source, objects: Objects, stored: Iterable[Entry], *, shared: bool, adopted: bool
    ) -> None:
        """`stored` is what the store has of it: the restored checkpoint, or what an earlier runner last saved."""
        self.source, self.saver = source, Saver(source, objects)
        self.in_workdir = source.workdir is not None
        self.looking = threading.Lock()
        self.has_changed = False
        entries = list(stored)
        present = source.look() if entries or adopted else {}
        source.files = {entry.path: self._remember(entry) for entry in entries}
        # The kinds of the files that an adopted job has written since then.
        self.unseen_kinds = {
            state.kind for path, state in present.items() if adopted and state and state != source.files.get(path)
        }
        has_gone_on = any(kind > Kind.LOOSE for kind in self.unseen_kinds)
        # After rounds that nobody saw, the stored one is no guide to the next.
        self.detector = Detector(source.files, time.time(), shared=shared or has_gone_on)
        self._lull = Lull(time.time()) if has_gone_on else None
        self._set_aside: set[str] = set()

    def _remember(self, entry: Entry) -> FileState:
        state = self.source.files.get(entry.path)
        as_stored = (entry.size, entry.modified_ns)
        if not state or (state.type == "file" and (state.stamp.size, state.stamp.modified_ns) != as_stored):
            stamp = Stamp(0, entry.size, entry.modified_ns, entry.modified_ns)
            kind = kind_of(entry.path) if entry.type == "file" else Kind.LOG
            state = FileState(stamp, kind, Verdict.BINARY, False, entry.type, entry.executable, entry.target)
        if entry.type == "file":
            self.saver.stored.note(entry.path, StoredFile(state.stamp, entry.chunks))
        return state

    def observe(self, changes: Mapping[str, FileState | None], now: float, ending: Ending | None) -> list[Commit]:
        self.has_changed |= bool(changes)
        if lull := self._lull:
            if not lull.has_come(changes, now) and not ending:
                return []
            changes, ending, self._lull = lull.changes, ending and ending._replace(unwatched=True), None
        if ending is None:
            return self.detector.observe(changes, now, after_a_lull=lull is not None)
        return self.detector.finish(changes, now, ending)

    def commit_all(self) -> list[Commit]:
        """The script has said that its files are complete as they are."""
        held_back, self._lull = self._lull.changes if self._lull else {}, None
        commits = self.detector.observe(held_back, time.time(), after_a_lull=True) if held_back else []
        return [*commits, *self.detector.commit_all()]

    def keep(self, changes: Mapping[str, FileState | None], is_urgent: Callable[[Kind], bool]) -> None:
        """The versions that have just been closed, newest first, before the job can overwrite them."""
        closed = [(path, state) for path, state in changes.items() if state and _is_worth_a_copy(state)]
        closed.sort(key=lambda item: (item[1].kind, item[1].stamp.changed_ns), reverse=True)
        deadline = time.monotonic() + _COPIED_SECONDS
        for path, state in closed[:_COPIED_AT_ONCE]:
            is_cheap = state.stamp.size <= _COPIED_UNASKED_BYTES and time.monotonic() < deadline
            if is_cheap or state.kind >= Kind.BEST or is_urgent(state.kind):
                self.source.keep(path, state)

    def wanted_versions(self, checkpoints: Iterable[Files]) -> set[FileVersion]:
        paths, committed = {path for path, *_ in self.source.kept}, self.detector.committed
        files = [(write.path, write.state) for write in self.detector.pending if write.path in paths]
        standing = (committed, self.detector.overwrites.held, *checkpoints)
        files += [(path, each[path]) for each in standing for path in paths if path in each]
        return {version_of(path, state) for path, state in files if not self.saver.is_stored(path, state)}

    def files_before(self, later: Iterable[Commit]) -> dict[str, FileState]:
        """What stands, had these commits not been made. The latest comes first."""
        files = dict(self.detector.committed)
        unfinished = {write.path for write in self.detector.pending if write.series and write.path not in files}
        for commit in later:
            for path, state in commit.replaced.items():
                if state:
                    files[path] = state
                else:
                    files.pop(path, None)
                    unfinished.add(path)
        return _without_unfinished_folders(files, unfinished)

    def files_as_left(self) -> tuple[dict[str, FileState], list[tuple[str, str]]]:
        """With each fragment set aside. Returns also their paths, before and after."""
        files, committed, moves = dict(self.source.files), self.detector.committed, []
        for path in [write.path for write in self.detector.pending if not write.is_complete]:
            state, aside = files.pop(path), _name_aside(path, files)
            files[aside] = state._replace(disk_path=state.disk_path or path)
            moves.append((path, aside))
        shapes = {shape_of(path) for path, _ in moves}
        # Their complete versions, also where the job had deleted one to make room.
        files |= {path: committed[path] for path in committed.keys() - files.keys() if shape_of(path) in shapes}
        self._set_aside = {aside for _, aside in moves}
        return files, moves

    def entries(self, files: Files, top: str) -> Iterator[Entry]:
        """Those of the working directory go under the folder `top`."""
        for entry in self.saver.entries(files):
            entry.aside = "fragment" if entry.path in self._set_aside else "workdir" if self.in_workdir else None
            yield replace(entry, path=f"{top}/{entry.path}") if self.in_workdir else entry


def within_workdir(entry: Entry) -> Entry:
    return replace(entry, path=entry.path.partition("/")[2])


def _is_worth_a_copy(state: FileState) -> bool:
    return state.type == "file" and state.kind > Kind.LOOSE and not state.is_open and state.verdict != Verdict.FRAGMENT


def _without_unfinished_folders(files: dict[str, FileState], unfinished: set[str]) -> dict[str, FileState]:
    """A script that resumes takes the folder with the highest step, even if it is empty or holds only a log."""
    empty = {path for path, state in files.items() if state.type == "folder" and step_folder(f"{path}/") == path}
    folders = set(filter(None, map(step_folder, unfinished)))
    if folders:
        folders -= {step_folder(path) for path, state in files.items() if state.kind > Kind.LOOSE}
    dropped = empty | {path for path in (files if folders else ()) if step_folder(path) in folders}
    return {path: state for path, state in files.items() if path not in dropped} if dropped else files


def _name_aside(path: str, taken: Files) -> str:
    name = path + FRAGMENT_SUFFIX
    try:
        check_path(name)
    except ValueError:  # too long
        name = path[: -len(FRAGMENT_SUFFIX) - 4] + FRAGMENT_SUFFIX
    while name in taken:
        name += "~"
    return name
