"""One replica's outputs: saved while the job runs, when it asks, and at its end."""

import contextlib
import signal
import time
from collections.abc import Callable, Collection, Iterator
from datetime import datetime
from pathlib import Path
from typing import Protocol, TypeVar

from trainshed_launch.launch_spec import RUN_VOLUME
from trainshed_launch.save_requests import SAVE_REQUESTS
from trainshed_proto.errors import NotFoundError, StoreFullError, UnavailableError
from trainshed_proto.files import Artifact
from trainshed_proto.launch import Outcome
from trainshed_runner.core.replica_folders import ReplicaFolders
from trainshed_runner.journal import Journal
from trainshed_runner.outputs.autosave import Autosave
from trainshed_runner.outputs.metrics import METRICS_FILE, read_metrics
from trainshed_runner.outputs.save_requests import SaveRequests
from trainshed_runner.outputs.saver import Objects
from trainshed_runner.outputs.snapshots import Snapshots
from trainshed_runner.outputs.watched import WatchedFolder
from trainshed_runner.outputs.writes import Ending
from trainshed_shared.artifacts.manifest import read_manifest
from trainshed_shared.memory import give_back
from trainshed_shared.store import BlobStore

T = TypeVar("T")

_BRIDGE_LATE_SECONDS = 10


class WithRetries(Protocol):
    def __call__(self, step: Callable[[], T]) -> T: ...


class Outputs:
    def __init__(self, replica_folder: Path, journal: Journal, store: BlobStore, with_retries: WithRetries) -> None:
        self._folder, self._journal, self._store, self._with_retries = replica_folder, journal, store, with_retries
        self._objects = Objects(journal.state.id.output_prefix, self._put, self._await_room, self._has_room)
        self._snapshots: Snapshots | None = None
        self._is_adopted = journal.state.report.sequence > 0
        self._away_at = time.monotonic() + _BRIDGE_LATE_SECONDS
        self._autosave: Autosave | None = None
        self._requests: SaveRequests | None = None

    @property
    def folders(self) -> list[WatchedFolder]:
        return self._snapshots.folders if self._snapshots else []

    def prepare(self) -> Snapshots:
        state = self._journal.state
        artifact = state.report.saves[-1].artifact or state.checkpoint
        stored = []
        if artifact:
            with contextlib.suppress(NotFoundError):  # a journal that a full disk kept behind names a deleted save
                stored = self._with_retries(lambda: list(read_manifest(self._store, artifact.manifest)))
        self._snapshots = Snapshots(self._folder, self._journal, self._objects, stored)
        return self._snapshots

    @contextlib.contextmanager
    def watched(self, replica_folders: ReplicaFolders, frozen: Callable[[], bool]) -> Iterator[int | None]:
        """Yields the descriptor of the folder in which the script asks for saves."""
        assert self._snapshots
        requests, report = replica_folders.volume(RUN_VOLUME) / SAVE_REQUESTS, self._journal.state.report
        if not report.started_at:
            requests.mkdir(exist_ok=True)
            if replica_folders.sandbox:
                replica_folders.sandbox.hand_over(requests)
        with contextlib.closing(SaveRequests(requests, report.saves_asked)) as self._requests:
            self._autosave = Autosave(
                self._snapshots,
                replica_folders.host.pace,
                frozen=frozen,
                on_look=self._count_requests,
                after_save=self._after_save,
            )
            try:
                yield self._requests.descriptor
            finally:
                self._autosave.end()

    def expect_the_bridge(self, *, within: float) -> None:
        """If it is any later, scripts are told not to wait for saves."""
        self._away_at = time.monotonic() + within + (_BRIDGE_LATE_SECONDS if within else 0)

    def acknowledge(self, sequence: int, kept_saves: Collection[int]) -> None:
        if self._snapshots:
            self._snapshots.ledger.acknowledge(sequence, kept_saves)

    def save_now(self, order: str) -> None:
        if self._autosave:
            self._autosave.save_now(order)

    def answer_saves(self, count: int) -> None:
        if self._requests and count > self._journal.state.report.saves_answered:
            self._requests.answer(count)
            self._journal.advance(saves_answered=count)

    def save_at_end(self, outcome: Outcome) -> None:
        if self._autosave:
            self._autosave.join()
        snapshots = self._snapshots or self.prepare()
        try:
            output = snapshots.finish(_ending(outcome, self._journal.state.report.ended_at))
        finally:
            for folder in snapshots.folders:
                folder.source.keep_only(())
        if output:
            # One pack and one manifest are all needed. What an earlier runner wrote is not known.
            may_have_litter = len(self._objects.written) > 2 or self._is_adopted
            metrics = self._metrics(snapshots, output)
            self._journal.advance(output=output, metrics=metrics, superseded_saves=may_have_litter)
            give_back()

    def _metrics(self, snapshots: Snapshots, output: Artifact) -> dict[str, float | str]:
        """None from a file that an earlier attempt wrote."""
        state, started_at = snapshots.folders[0].source.files.get(METRICS_FILE), self._journal.state.report.started_at
        if not state or not started_at or state.stamp.changed_ns < started_at.timestamp() * 1e9:
            return {}
        try:
            return self._with_retries(lambda: read_metrics(self._store, output, self._journal.notice))
        except ValueError as error:
            self._journal.notice(f"{METRICS_FILE} was not read: {error}.")
            return {}

    def _put(self, key: str, data: bytes, sha256: str | None) -> None:
        self._with_retries(lambda: self._store.put(key, data, sha256))

    def _await_room(self, size: int) -> None:
        def ask() -> None:
            try:
                self._store.require_room(size)
            except StoreFullError:
                self._free_objects()  # the scheduler may have let older saves go since the last
                raise

        self._with_retries(ask)

    def _has_room(self, size: int) -> bool:
        try:
            self._store.require_room(size)
        except UnavailableError as error:
            return not isinstance(error, StoreFullError)  # an outage is waited out by the write itself
        return True

    def _count_requests(self) -> None:
        assert self._requests
        report, is_away = self._journal.state.report, time.monotonic() > self._away_at
        self._requests.say_whether_away(is_away)
        if is_away and report.saves_asked > report.saves_answered:
            self.answer_saves(report.saves_asked)  # the script has gone on, so a later moment would be no good one
        elif not is_away and (asked := self._requests.count()) > report.saves_asked:
            self._journal.advance(saves_asked=asked)

    def _after_save(self) -> None:
        assert self._snapshots
        self._free_objects()
        if any(folder.saver.is_short_of_room for folder in self._snapshots.folders):
            self._journal.notice(
                "The store is nearly full. Large files other than checkpoints may wait for the job's end."
            )

    def _free_objects(self) -> None:
        assert self._snapshots
        with contextlib.suppress(UnavailableError):  # the next save tries again
            self._objects.delete_all_but(self._snapshots.objects_in_use(), self._store.delete)


def _ending(outcome: Outcome, ended_at: datetime | None) -> Ending:
    at = ended_at.timestamp() if ended_at else 0
    if outcome.reason_code is None:
        return Ending(succeeded=True)
    if outcome.terminated_ns and outcome.exit_code in (0, 128 + signal.SIGTERM):
        return Ending(killed=outcome.exit_code != 0, handled_since=outcome.terminated_ns / 1e9, at=at)
    return Ending(killed=outcome.reason_code != "exit_code", at=at)
