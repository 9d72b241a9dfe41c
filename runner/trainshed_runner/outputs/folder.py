"""One replica's output folder: saved while the job runs, when it asks, and at its end."""

import contextlib
import time
from collections.abc import Callable, Collection, Iterator
from datetime import datetime
from pathlib import Path
from typing import Protocol, TypeVar

from trainshed_launch.recipe import RUN_VOLUME
from trainshed_launch.saving import SAVE_REQUESTS
from trainshed_proto.launch import Launch, Outcome
from trainshed_runner.core.workspace import Workspace
from trainshed_runner.journal import Journal
from trainshed_runner.outputs.metrics import METRICS_FILE, read_metrics
from trainshed_runner.outputs.save_requests import SaveRequests
from trainshed_runner.outputs.saver import Saver
from trainshed_runner.outputs.sighting import look_at
from trainshed_runner.outputs.snapshots import Snapshots
from trainshed_runner.outputs.streams import Streams
from trainshed_shared.store import BlobStore

T = TypeVar("T")


class Patiently(Protocol):
    def __call__(self, step: Callable[[], T]) -> T: ...


class OutputFolder:
    def __init__(self, folder: Path, journal: Journal, store: BlobStore, patiently: Patiently) -> None:
        self._journal, self._store, self._patiently = journal, store, patiently
        self._saver = Saver(folder, journal.state.output_aliases, journal.state.id.output_prefix)
        self._snapshots: Snapshots | None = None  # a replica that a dead runner left has none
        self._requests: SaveRequests | None = None

    def prepare(self, launch: Launch) -> None:
        self._snapshots = self._patiently(lambda: Snapshots(self._saver, self._store, self._journal, launch))

    def checkpoint_time(self) -> float | None:
        """When the restored checkpoint was written."""
        files = Streams().left_out_of(look_at(self._saver.folder, (), {}))
        written = [seen.stamp.modified_ns / 1e9 for seen in files.values()]
        return min(max(0, *written), time.time()) if written else None

    @contextlib.contextmanager
    def watched(self, workspace: Workspace, frozen: Callable[[], bool]) -> Iterator[None]:
        assert self._snapshots
        requests = workspace.volume(RUN_VOLUME) / SAVE_REQUESTS
        requests.mkdir(exist_ok=True)
        if workspace.host.sandbox:
            workspace.host.sandbox.hand_over(requests)
        with contextlib.closing(SaveRequests(requests)) as self._requests:
            self._snapshots.start(self._requests, frozen, workspace.host.pace)
            try:
                yield
            finally:
                self._snapshots.end()

    def acknowledge(self, sequence: int, kept_saves: Collection[int]) -> None:
        if self._snapshots:
            self._snapshots.ledger.acknowledge(sequence, kept_saves)

    def save_now(self, order: str) -> None:
        if self._snapshots:
            self._snapshots.save_now(order)

    def answer_saves(self, count: int) -> None:
        if self._requests:
            self._requests.answer(count)
            self._journal.advance(saves_answered=count)

    def save_at_end(self, outcome: Outcome, ended_at: datetime) -> None:
        def put(key: str, data: bytes) -> None:
            self._patiently(lambda: self._store.put(key, data))

        journal, snapshots = self._journal, self._snapshots
        whole = snapshots is not None and snapshots.is_whole_after(outcome)
        if snapshots is None:
            self._doubt_last_save(ended_at)
        saved_before = journal.state.report.saves[-1].tree is not None or journal.state.restored
        if self._saver.written or snapshots is None:
            journal.advance(superseded_saves=True)
        draft = self._saver.draft(put)
        for message in draft.notices:
            journal.notice(message)
        if not draft.manifest.entries and not saved_before:
            return
        output = self._saver.commit(draft, put)
        if snapshots and whole:
            snapshots.offer(output, set())
        metrics: dict[str, float | str] = {}
        try:
            if (self._saver.folder / METRICS_FILE).is_file():
                metrics = self._patiently(lambda: read_metrics(self._store, output))
        except ValueError as error:
            journal.notice(f"{METRICS_FILE} was not read: {error}.")
        journal.advance(output=output, metrics=metrics)

    def _doubt_last_save(self, ended_at: datetime) -> None:
        """Nobody saw what the job wrote in its last moments."""
        *earlier, last = self._journal.state.report.saves
        changed_at = last.changed_at or max(ended_at.timestamp(), last.written_at + 1)
        self._journal.advance(saves=[*earlier, last.model_copy(update={"changed_at": changed_at})])
