"""One replica's life on a node, in a thread of its own: stage, wait for its peers, run, save."""

import contextlib
import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TypeVar

from trainshed_launch.frameworks.catalogue import FRAMEWORKS
from trainshed_proto.errors import BadInputError, TooLargeError
from trainshed_proto.launch import Endpoint, Launch, Outcome, Phase, Report
from trainshed_proto.units import format_duration
from trainshed_runner.core.cache import Cache
from trainshed_runner.core.execution import Companion, execute
from trainshed_runner.core.host import Host
from trainshed_runner.core.ports import hold_ports, interface_of
from trainshed_runner.core.replica_folders import ReplicaFolders
from trainshed_runner.core.retries import with_retries
from trainshed_runner.core.staging import Staging
from trainshed_runner.diagnosis.checks import diagnose, is_due
from trainshed_runner.inputs import stage
from trainshed_runner.journal import JOURNAL_FILE, Journal, ReplicaState
from trainshed_runner.log_spool import LogSpool
from trainshed_runner.outputs.folder import Outputs
from trainshed_runner.outputs.workdir import WorkdirRules
from trainshed_runner.shells.endpoint import ShellEndpoint
from trainshed_runner.suspension.gpu_state import GpuState
from trainshed_runner.suspension.suspender import Suspender
from trainshed_runner.tracking.recorder import Recorder
from trainshed_runner.watches.observer import Observer
from trainshed_shared.folders import remove_tree
from trainshed_shared.store import BlobStore

log = logging.getLogger(__name__)
T = TypeVar("T")


@dataclass(frozen=True)
class NodeServices:
    name: str
    address: str
    folder: Path
    host: Host
    store: BlobStore
    cache: Cache
    lease_has_lapsed: Callable[[], bool]
    on_change: Callable[["Replica"], None]  # its report changed, or its log grew


class _CancelledError(Exception):
    pass


class Replica:
    def __init__(self, state: ReplicaState, node: NodeServices) -> None:
        self.id, self._node = state.id, node
        self._folder = node.folder / "replicas" / self.id.key
        self._folder.mkdir(parents=True, exist_ok=True)
        self.log = LogSpool(self._folder / "log", self.id)
        self._journal = Journal(self._folder, state, lambda: node.on_change(self))
        self._launch: Launch | None = None
        self.outputs = Outputs(self._folder, self._journal, node.store, self._with_retries)
        self.observer: Observer | None = None
        self.shells = ShellEndpoint()
        self._failing = False
        self.recorder = Recorder(self._folder, self.id, node.host, node.store, self._journal.notice)
        self._endpoints: Sequence[Endpoint] = ()
        self._go, self._stop = threading.Event(), threading.Event()
        self.suspender = Suspender(self._stop, lambda done: self._journal.advance(suspension=done))

    @classmethod
    def begin(cls, launch: Launch, node: NodeServices, *, start: bool) -> "Replica":
        replica = cls(ReplicaState(id=launch.replica), node)
        replica._live(lambda: replica._run(launch, start))
        return replica

    @classmethod
    def recover_all(cls, node: NodeServices) -> list["Replica"]:
        """The replicas that an earlier runner left on disk. Their processes died with it."""
        lost = Outcome(reason_code="node_lost", reason=f"Node {node.name} was stopped or restarted under the job.")
        replicas = []
        for folder in (node.folder / "replicas").glob("*"):
            if not (folder / JOURNAL_FILE).exists():
                remove_tree(folder)
                continue
            replica = cls(ReplicaState.model_validate_json((folder / JOURNAL_FILE).read_bytes()), node)
            if node.host.cgroup:
                node.host.cgroup.child(replica.id.key).remove()
            if replica.report.phase < Phase.DONE:
                replica._live(lambda outcome=replica.report.outcome: outcome or lost)  # type: ignore[misc]
            replicas.append(replica)
        return replicas

    @property
    def report(self) -> Report:
        return self._journal.state.report

    @property
    def phase_seconds(self) -> float:
        return time.monotonic() - self._journal.phase_began

    def start(self, endpoints: Sequence[Endpoint]) -> None:
        self._endpoints = endpoints
        self._go.set()

    def stop(self, *, failing: bool = False) -> None:
        self._failing |= failing
        self._stop.set()
        self.suspender.notice_stop()
        self._go.set()

    def discard(self) -> None:
        self.shells.close()
        self.log.close()
        self.recorder.spool.close()
        (self._folder / JOURNAL_FILE).unlink(missing_ok=True)
        remove_tree(self._folder)

    def _live(self, run: Callable[[], Outcome]) -> None:
        def life() -> None:
            try:
                outcome = run()
            except _CancelledError:
                outcome = Outcome(reason_code="stopped", reason="Stopped before it started.")
            except (BadInputError, TooLargeError) as error:
                outcome = Outcome(reason_code="bad_input", reason=error.detail)
            except Exception as error:
                outcome = self._platform_error("run the job", error)
            self._save(outcome)

        threading.Thread(target=life, name=self.id.key, daemon=True).start()

    def _run(self, launch: Launch, start: bool) -> Outcome:
        self._launch, journal = launch, self._journal
        replica_folders = ReplicaFolders(self._folder, launch, self._node.host)
        state = journal.state
        state.output_aliases, state.has_peers = replica_folders.launch_spec.output_aliases, len(launch.peers) > 1
        state.workdir = WorkdirRules.of(launch.spec.save_workdir, replica_folders.launch_spec)
        state.checkpoint, state.checkpoint_rank = launch.checkpoint, launch.checkpoint_rank
        journal.advance(phase=Phase.PREPARING)
        with contextlib.ExitStack() as held:
            staged = held.enter_context(self._with_retries(lambda: self._stage(replica_folders)))
            self.outputs.prepare()
            self.recorder.note_restored_outputs(launch.checkpoint_time)
            endpoint = self._endpoint(launch, held)
            if start:
                self._await_lease()
            else:
                journal.advance(phase=Phase.PREPARED, endpoint=endpoint)
                self._go.wait()
            self._give_up_if_stopped()
            replica_folders.meet([endpoint] if start else self._endpoints)
            journal.advance(phase=Phase.RUNNING, endpoint=endpoint, started_at=datetime.now(UTC))
            self.observer = Observer(launch, replica_folders.volume("output"), self._progress, self._is_frozen)
            with self.outputs.watched(replica_folders, self._is_frozen):
                outcome = execute(
                    replica_folders,
                    self._write_log,
                    self._stop,
                    [
                        self.observer.accompany,
                        self.shells.serve(replica_folders, self._stop, staged),
                        partial(self.recorder.follow, launch),
                        self._suspending(launch),
                    ],
                    self._is_frozen,
                    lambda: self.suspender.extra_memory,
                )
                return self.suspender.judge(outcome)

    def _await_lease(self) -> None:
        """While the node's lease has lapsed, the job may have been started elsewhere."""
        while self._node.lease_has_lapsed() and not self._stop.wait(0.05):
            pass

    def _suspending(self, launch: Launch) -> Companion:
        host = self._node.host

        def allow_extra(size: int) -> None:
            if host.cgroup:
                host.cgroup.child(self.id.key).change_memory(launch.allocation.memory + size)

        return partial(self.suspender.accompany, GpuState(host.hardware.given(launch.allocation)), allow_extra)

    def _progress(self) -> object:
        return self.log.size, self.recorder.progress()

    def _is_frozen(self) -> bool:
        return self.suspender.holds_still or self._node.lease_has_lapsed()

    def note_lapse(self, seconds: float) -> None:
        if self.report.phase == Phase.RUNNING and not self.suspender.holds_still:
            self._journal.advance(lapsed_seconds=self.report.lapsed_seconds + seconds)
            lapse = format_duration(math.ceil(seconds))
            self._journal.notice(
                f"Node {self._node.name} lost touch with its Ray head. The job was frozen for {lapse}."
            )

    def _endpoint(self, launch: Launch, held: contextlib.ExitStack) -> Endpoint:
        address, cards = self._node.address, self._node.host.hardware.npu_addresses(launch.allocation)
        count = FRAMEWORKS[launch.spec.framework].ports(launch.spec)
        first_port = self._with_retries(lambda: held.enter_context(hold_ports(count))) if count else 0
        return Endpoint(address=address, interface=interface_of(address), npu_addresses=cards, first_port=first_port)

    def _stage(self, replica_folders: ReplicaFolders) -> contextlib.ExitStack:
        """Returns the holds on its inputs in the node's cache. A failure releases them."""
        with contextlib.ExitStack() as held:
            notice, cache = self._journal.notice, self._node.cache
            stage(
                Staging(replica_folders, cache, held, notice, self._write_log, self._give_up_if_stopped),
                self._node.store,
            )
            return held.pop_all()

    def _save(self, outcome: Outcome) -> None:
        journal, store = self._journal, self._node.store
        ended_at = self.report.ended_at or self._time_of_end()
        last_lines = self.log.last_lines() if outcome.reason_code else []
        ending = {"outcome": outcome, "ended_at": ended_at, "last_lines": last_lines}
        if self._launch and is_due(self._launch, outcome, failing=self._failing):
            journal.advance(**ending)  # its peers are stopped meanwhile, while it keeps its devices for the checks
            journal.advance(checks=diagnose(self._launch, self._folder, self._node.host.hardware))
        journal.advance(phase=Phase.SAVING, **ending)
        try:
            self._with_retries(lambda: self.log.ship(store))
            if self.report.started_at:  # or the folder holds at most a part of the last attempt's
                self.outputs.save_at_end(outcome)
        except Exception as error:
            outcome = self._platform_error("save the outputs", error)
        self.recorder.finish(self._with_retries)
        left = {"log_bytes": self.log.size, "left_no_points": not self.recorder.spool.size}
        journal.advance(phase=Phase.DONE, outcome=outcome, **left, retained=self.shells.retain())

    def _time_of_end(self) -> datetime:
        """For a replica that a dead runner left, that is its last sign of life."""
        if self._launch:
            return datetime.now(UTC)
        return datetime.fromtimestamp(max((self._folder / name).stat().st_mtime for name in ("log", JOURNAL_FILE)), UTC)

    def _with_retries(self, step: Callable[[], T]) -> T:
        """The files stay on this disk for as long as the store is down."""

        def on_failure(reason: str) -> None:
            self._journal.notice(f"{reason} Node {self._node.name} keeps trying.")
            if self.report.phase < Phase.RUNNING:
                self._give_up_if_stopped()

        return with_retries(step, on_failure)

    def _write_log(self, text: str) -> None:
        self.log.append(text)
        self._node.on_change(self)

    def _give_up_if_stopped(self) -> None:
        if self._stop.is_set():
            raise _CancelledError

    def _platform_error(self, action: str, error: Exception) -> Outcome:
        log.error("Could not %s for %s.", action, self.id.key, exc_info=error)
        return Outcome(reason_code="platform_error", reason=f"Node {self._node.name} could not {action}: {error}")
