"""Takes snapshots of a replica's output folder and working directory, and offers them to the scheduler.

Looks and saves may run in different threads. One lock guards what they share, and no file is read under it.
"""

import heapq
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from trainshed_proto import limits
from trainshed_proto.checkpoints import WORKDIR
from trainshed_proto.files import Artifact
from trainshed_proto.paths import is_within, path_order
from trainshed_proto.units import format_size, listed
from trainshed_runner.journal import Journal
from trainshed_runner.outputs.diagnostics import Diagnostics
from trainshed_runner.outputs.generations import Generation, Generations
from trainshed_runner.outputs.ledger import Ledger
from trainshed_runner.outputs.names import Kind
from trainshed_runner.outputs.saver import Objects
from trainshed_runner.outputs.source import Source
from trainshed_runner.outputs.states import Files
from trainshed_runner.outputs.walk import LeftOut
from trainshed_runner.outputs.watched import WatchedFolder, within_workdir
from trainshed_runner.outputs.workdir import Workdir
from trainshed_runner.outputs.writes import Ending
from trainshed_shared.artifacts.manifest import Entry, ManifestBuilder

_NAMED_IN_A_NOTICE = 5
_QUICK_BYTES, _QUICK_FILES = 64 * limits.MIB, 2000
_LARGE_WORKDIR_BYTES = 10 * limits.GIB

HasTime = Callable[[], bool] | None


class Snapshots:
    def __init__(self, replica_folder: Path, journal: Journal, objects: Objects, stored: Sequence[Entry]) -> None:
        """`stored` is the restored checkpoint, or what an earlier runner last saved."""
        state, self._journal, self._objects = journal.state, journal, objects
        self._replica_folder = replica_folder
        output = Source(replica_folder / "output", state.output_aliases)
        sources = [(output, [entry for entry in stored if not entry.aside])]
        if state.workdir:
            workdir = Workdir(replica_folder, state.workdir)
            beside = [within_workdir(each) for each in stored if each.aside == "workdir"]
            sources.append((Source(workdir.folder, workdir=workdir), beside))
        shared, adopted = state.has_peers, state.report.started_at is not None
        self.folders = [
            WatchedFolder(source, objects, known, shared=shared, adopted=adopted) for source, known in sources
        ]
        self.ledger = Ledger(state.report.saves)
        self._generations = Generations(
            self.ledger.last.model_copy(), max(state.checkpoint_rank, self.ledger.last.rank)
        )
        self._saved = self._generations.latest  # the last that is in the store
        self._tried = self._saved.number  # and the last that is, or never will be
        # A journal that fell behind may not name the last save, which no save of this generation must then displace.
        self._is_outdated = not (self.ledger.last.artifact and stored) and any(
            self._generations.counts(kind, in_workdir=folder.in_workdir)
            for folder in self.folders
            for kind in folder.unseen_kinds
        )
        self._in_transit: Files = {}
        self._too_large: list[LeftOut] = []
        self._lock = threading.Lock()

    @property
    def has_unsaved_checkpoint(self) -> bool:
        return self._generations.latest.number > self._tried

    @property
    def has_open_files(self) -> bool:
        """Those that are mapped into memory change without a sign."""
        return any(folder.detector.keeps_files_open for folder in self.folders)

    def look(self, folder: WatchedFolder, ending: Ending | None = None) -> tuple[bool, bool]:
        """Returns whether anything has changed, and whether a round was committed."""
        generations, in_workdir = self._generations, folder.in_workdir
        with folder.looking:
            now, changes = time.time(), folder.source.look()
            if not ending:  # first, so that a round's files are safe by the time that it is saved
                folder.keep(changes, lambda kind: generations.is_checkpoints_kind(kind, in_workdir=in_workdir))
            with self._lock:
                commits = folder.observe(changes, now, ending)
                for commit in commits:
                    generations.note(commit, in_workdir=in_workdir)
                if changes or commits:
                    self._note_progress()
                checkpoints = [each.commit.files for each in generations.recent if each.commit]
                wanted = folder.wanted_versions([*checkpoints, self._in_transit])
            folder.source.keep_only(wanted)
        return bool(changes), bool(commits)

    def save_checkpoint(self, has_time: HasTime) -> bool:
        """The next that is not saved yet. Returns False if other files are left for later."""
        with self._lock:
            unsaved = [each for each in self._generations.recent if each.number > self._tried]
            size = sum(each.commit.size for each in unsaved if each.commit)
            is_quick = size <= _QUICK_BYTES and sum(len(each.source.files) for each in self.folders) <= _QUICK_FILES
            # While the job runs, the newest must not wait long. Peers must store the same ones, so they skip none.
            generation = unsaved[0 if is_quick or not has_time or self._journal.state.has_peers else -1]
            self._tried, self._in_transit = generation.number, generation.commit.files if generation.commit else {}
        if self.folders[generation.in_workdir].saver.store_together(self._in_transit):
            self._saved, self._is_outdated = generation, False
        self._in_transit = {}
        return self._saved is generation and self.save(has_time)

    def save(self, has_time: HasTime, order: str | None = None) -> bool:
        """The last checkpoint with all else as it is now. Returns False if some files are left for later."""
        if self._is_outdated:
            return True
        files = self._files_of(self._saved)
        is_done = self._store(files, has_time)
        manifest = self._manifest(files)
        if manifest.entries or self.ledger.last.artifact or self._journal.state.checkpoint or order:
            artifact = self._objects.put_manifest(manifest)
            with self._lock:
                last = self.ledger.last
                if order or (artifact, self._saved.number) != (last.artifact, last.generation):
                    save = self._saved.facts.model_copy(update={"artifact": artifact, "order": order})
                    self.ledger.add(save, manifest.objects | {artifact.manifest})
                    self._report()
        return is_done

    def save_on_order(self, order: str, has_time: HasTime) -> bool:
        """The script has said that this is a good moment, so nothing is judged."""
        for folder in self.folders:
            self.look(folder)
        with self._lock:
            for folder in self.folders:
                for commit in folder.commit_all():
                    self._generations.note(commit, in_workdir=folder.in_workdir)
            if self.has_open_files:
                self._generations.declare(time.time())
            self._note_progress()
            generation = self._generations.latest
        for folder, files in zip(self.folders, self._files_of(generation), strict=True):
            least = Kind.OTHER if generation.in_workdir else Kind.BEST
            needed = {path: each for path, each in files.items() if not folder.in_workdir or each.kind >= least}
            folder.saver.store_together(needed, as_they_are=True)
        self._saved, self._tried, self._is_outdated = generation, generation.number, False
        return self.save(has_time, order)

    def finish(self, ending: Ending) -> Artifact | None:
        """Once no other thread is at work. Returns the files as the job left them, unless it has changed none."""
        for folder in self.folders:
            self.look(folder, ending)
        has_changed, diagnostics = any(folder.has_changed for folder in self.folders), self._diagnostics()
        if not has_changed and not diagnostics:
            self._notice_left_out()
            return self.ledger.last.artifact  # an earlier runner's
        while self.has_unsaved_checkpoint:
            self.save_checkpoint(None)
        if has_changed and (not ending.succeeded or self._journal.state.has_peers):  # or nothing can resume from it
            self.save(None)
        with self._lock:
            self._note_progress()
            self._report()
        files, moves = zip(*(folder.files_as_left() for folder in self.folders), strict=True)
        self._store(files, None)
        manifest = self._manifest(files, diagnostics)
        self._notice_fragments(files, moves)
        self._notice_unfinished_first()
        self._notice_left_out()
        is_news = manifest.entries or self.ledger.last.artifact or self._journal.state.checkpoint
        return self._objects.put_manifest(manifest) if is_news else None

    def objects_in_use(self) -> set[str]:
        with self._lock:
            return self.ledger.needed_objects().union(*(folder.saver.objects_in_use for folder in self.folders))

    def _diagnostics(self) -> list[Diagnostics]:
        bounds, folder = self._journal.state.diagnostics, self._replica_folder
        found = (Diagnostics(folder / volume, bounds[volume], self._journal, self._objects) for volume in bounds)
        return list(filter(None, found))

    def _note_progress(self) -> None:
        self._generations.note_pending(
            (write, each.in_workdir) for each in self.folders for write in each.detector.pending
        )
        for generation in (self._saved, *self._generations.recent):
            self.ledger.note_change(generation.facts)
        if self._journal.state.has_peers:  # only the choice among several replicas' saves needs it at once
            self._report()

    def _report(self) -> None:
        if (offer := self.ledger.offer) != self._journal.state.report.saves:
            self.ledger.note_report(self._journal.advance(saves=offer))

    def _files_of(self, generation: Generation) -> list[Files]:
        with self._lock:
            later = [(each.commit, each.in_workdir) for each in self._generations.after(generation) if each.commit]
            files = [
                folder.files_before(commit for commit, in_workdir in later if in_workdir == folder.in_workdir)
                for folder in self.folders
            ]
        if commit := generation.commit:  # the job may have deleted its files since
            is_regular = commit.began_before_at is not None
            own = {path: state for path, state in commit.files.items() if is_regular or state.kind > Kind.OTHER}
            files[generation.in_workdir] = own | files[generation.in_workdir]
        return list(files)

    def _store(self, files: Sequence[Files], has_time: HasTime) -> bool:
        if len(files) > 1 and sum(state.stamp.size for state in files[1].values()) > _LARGE_WORKDIR_BYTES:
            self._journal.notice(
                f"The job has written more than {format_size(_LARGE_WORKDIR_BYTES)} beside its code, which is saved "
                f"under {WORKDIR}/. Write what you do not need to /cache, or narrow `save_workdir`."
            )
        done = [folder.saver.store_each(own, has_time) for folder, own in zip(self.folders, files, strict=True)]
        return all(done)

    def _manifest(self, files: Sequence[Files], diagnostics: Sequence[Diagnostics] = ()) -> ManifestBuilder:
        top, manifest = self._top(files[0]), ManifestBuilder()
        self._too_large = []
        room = (limits.OUTPUT_FILES, limits.UPLOAD_BYTES)
        parts = []
        for folder, own in zip(self.folders, files, strict=True):
            parts.append(self._within(folder.entries(own, top), *room))
            room = (room[0] - len(own), room[1] - sum(state.stamp.size for state in own.values()))
        for each in diagnostics:
            parts.append(self._within(each.store({path.partition("/")[0] for path in files[0]}), *room))
            room = (room[0] - len(each.files) - 1, room[1] - sum(state.stamp.size for state in each.files.values()))
        for entry in heapq.merge(*parts, key=lambda entry: path_order(entry.path)):
            manifest.add(entry)
        return manifest

    def _within(self, entries: Iterator[Entry], count: int, size: int) -> Iterator[Entry]:
        for entry in entries:
            if count <= 0:
                self._too_large.append(LeftOut(entry.path, f"it and all after it pass {limits.OUTPUT_FILES:,} files"))
                return
            if entry.size > size:
                self._too_large.append(
                    LeftOut(entry.path, f"the outputs would pass {format_size(limits.UPLOAD_BYTES)}")
                )
            elif len(entry.path.encode()) > limits.PATH_BYTES:
                self._too_large.append(LeftOut(entry.path, f"a path has up to {limits.PATH_BYTES} bytes"))
            else:
                count, size = count - 1, size - entry.size
                yield entry

    def _top(self, output: Files) -> str:
        """The folder for what lies beside the code. It yields to one of that name in the output folder."""
        top = WORKDIR
        while len(self.folders) > 1 and any(is_within(path, top) for path in output):
            top += "~"
        return top

    def _notice_fragments(self, files: Sequence[Files], moves: Sequence[list[tuple[str, str]]]) -> None:
        top, notices = self._top(files[0]), []
        for folder, own, its_moves in zip(self.folders, files, moves, strict=True):
            prefix = f"{top}/" if folder.in_workdir else ""
            for path, aside in its_moves:
                rest = (
                    " Its last complete version has its place." if path in own and folder.saver.stored.get(path) else ""
                )
                notices.append(f"{prefix + path!r} was cut short, and is set aside as {prefix + aside!r}.{rest}")
        self._notice_some(notices, "more files were cut short, and are set aside")

    def _notice_unfinished_first(self) -> None:
        paths = [
            repr(_shortened(f"{WORKDIR}/" * folder.in_workdir + path))
            for folder in self.folders
            for path in folder.detector.uncommitted_first_weights
        ]
        if paths:
            self._journal.notice(
                "The job may have ended in the middle of a checkpoint, so a resume starts without "
                f"{listed(paths, _NAMED_IN_A_NOTICE)}. `job download` still gets what was written."
            )

    def _notice_left_out(self) -> None:
        notices = [
            f"{_shortened(f'{WORKDIR}/' * folder.in_workdir + item.path)!r} was not saved: {item.why.rstrip('.')}."
            for folder in self.folders
            for item in folder.source.left_out
        ]
        notices += [f"{_shortened(item.path)!r} was not saved: {item.why}." for item in self._too_large]
        self._notice_some(notices, "more outputs were not saved")

    def _notice_some(self, notices: list[str], more: str) -> None:
        for notice in notices[:_NAMED_IN_A_NOTICE]:
            self._journal.notice(notice)
        if len(notices) > _NAMED_IN_A_NOTICE:
            self._journal.notice(f"{len(notices) - _NAMED_IN_A_NOTICE:,} {more}.")


def _shortened(path: str) -> str:
    return path if len(path) <= 200 else f"{path[:100]}...{path[-60:]}"
