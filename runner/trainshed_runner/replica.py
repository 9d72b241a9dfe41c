"""One replica's life on a node, in a thread of its own: stage, wait for its peers, run, save.

A runner that finds it on disk takes it up where it was, once the bridge has sent its launch again. So no secret is
stored, and only an attempt that is still wanted goes on.
"""

import contextlib
import logging
import math
import signal
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from trainshed_proto.errors import BadInputError, TooLargeError
from trainshed_proto.launch import Endpoint, Launch, Outcome, Phase, Report
from trainshed_proto.units import format_duration
from trainshed_runner.command import Command
from trainshed_runner.core.cache import Cache
from trainshed_runner.core.cached_inputs import CachedInputs
from trainshed_runner.core.environments.bytecode import Compiler
from trainshed_runner.core.execution import Companion
from trainshed_runner.core.host import Host
from trainshed_runner.core.owners import REPLICAS_FOLDER, kill_owners
from trainshed_runner.core.replica_folders import ReplicaFolders
from trainshed_runner.core.retries import with_retries
from trainshed_runner.core.staging import Staging
from trainshed_runner.core.volumes import remove_volumes
from trainshed_runner.endpoints import endpoint_of, ports_for
from trainshed_runner.inputs import lend, stage
from trainshed_runner.journal import JOURNAL_FILE, Journal, ReplicaState
from trainshed_runner.log_spool import LogSpool
from trainshed_runner.outputs.cached_checkpoints import keep_saved_files
from trainshed_runner.outputs.folder import Outputs
from trainshed_runner.outputs.workdir import WorkdirRules
from trainshed_runner.owner.files import LOG, owner_of
from trainshed_runner.room import RoomWait
from trainshed_runner.shells.endpoint import HeldInputs, ShellEndpoint
from trainshed_runner.suspension.gpu_state import GpuState
from trainshed_runner.suspension.suspender import Suspended, Suspender
from trainshed_runner.tracking.recorder import Recorder
from trainshed_runner.watches.gpu_watch import GpuWatch
from trainshed_runner.watches.idle_watch import reporting_idle_devices
from trainshed_runner.watches.observer import Observer
from trainshed_runner.workspaces.keeper import WorkspaceKeeper
from trainshed_runner.workspaces.programs import WorkspacePrograms
from trainshed_runner.wrap_up import WrapUp, platform_error
from trainshed_shared.folders import remove_tree
from trainshed_shared.processes import boot_clock, send_signal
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
    lease_until: Callable[[], float]  # on the boot clock
    on_change: Callable[["Replica"], None]  # its report changed, or its log grew
    programs: WorkspacePrograms = field(default_factory=WorkspacePrograms)
    cached_inputs: CachedInputs = field(default_factory=CachedInputs)
    compiler: Compiler | None = None


class _CancelledError(Exception):
    pass


class Replica:
    def __init__(self, state: ReplicaState, node: NodeServices) -> None:
        self.id, self._node = state.id, node
        self._folder = node.folder / REPLICAS_FOLDER / self.id.key
        self._folder.mkdir(parents=True, exist_ok=True)
        self.log = LogSpool(self._folder / LOG, self.id)
        self._journal = Journal(self._folder, state, lambda: node.on_change(self))
        self._launch: Launch | None = None
        self._room = RoomWait(self._journal)
        self._command = Command(self._folder, self._journal, self.log, node.name, lambda: node.on_change(self))
        self.outputs = Outputs(self._folder, self._journal, node.store, self._with_retries)
        self.observer: Observer | None = None
        self.shells = ShellEndpoint()
        self._workspace = WorkspaceKeeper(self._folder, self._journal, node.store, self._with_retries)
        self._failing = self.wants_launch = False
        self._grace = math.inf
        self.recorder = Recorder(self._folder, self.id, node.host, node.store, self._journal.notice)
        self._endpoints: Sequence[Endpoint] = ()
        self._go, self._stop = threading.Event(), threading.Event()
        self.suspender = Suspender(
            self._stop,
            state.report.suspension,
            report=lambda done: self._journal.advance(suspension=done),
            tell_owner=lambda suspended: self._command.order(**suspended.model_dump()),
        )

    @classmethod
    def begin(cls, launch: Launch, node: NodeServices, *, start: bool) -> "Replica":
        replica = cls(ReplicaState(id=launch.replica), node)
        replica._launch = launch
        replica._live(lambda: replica._run(launch, start))
        return replica

    @classmethod
    def recover_all(cls, node: NodeServices) -> list["Replica"]:
        """The replicas that an earlier runner left on disk."""
        replicas = []
        for folder in (node.folder / REPLICAS_FOLDER).glob("*"):
            try:
                replica = cls(ReplicaState.read(folder), node)
            except FileNotFoundError:
                remove_tree(folder)
                continue
            except ValueError:  # the bridge will take it for lost, so it must not run on. Its files stay
                log.exception("The record of %s is damaged.", folder)
                kill_owners(folder)
                continue
            if not (outcome := replica.report.outcome):
                replica.wants_launch = True
            elif replica.report.phase < Phase.DONE:
                replica._live(lambda outcome=outcome: outcome)  # type: ignore[misc]
            replicas.append(replica)
        return replicas

    @property
    def report(self) -> Report:
        return self._journal.state.report

    @property
    def launch(self) -> Launch | None:
        """None until it is adopted."""
        return self._launch

    @property
    def phase_seconds(self) -> float:
        return time.monotonic() - self._journal.phase_began

    def acknowledge(self, sequence: int, kept_saves: Sequence[int], patience: float) -> None:
        """The bridge has recorded that report, and waits so long for the next."""
        self._journal.catch_up(sequence)
        self.outputs.acknowledge(sequence, kept_saves)
        self.outputs.expect_the_bridge(within=patience)

    def adopt(self, launch: Launch, *, start: bool) -> None:
        if self.wants_launch:
            self._launch, self.wants_launch = launch, False
            self._live(lambda: self._adopt(launch, start))

    def start(self, endpoints: Sequence[Endpoint]) -> None:
        self._endpoints = endpoints
        self._go.set()

    def stop(self, *, failing: bool = False, grace: float = math.inf) -> None:
        """A later call may shorten the grace period."""
        self._grace = min(self._grace, grace)
        self._failing |= failing
        self._stop.set()
        self._command.order(stop=True, grace_seconds=self._grace)
        self.suspender.notice_stop()
        self._go.set()

    def set_time_limit(self, limit: float | None, used_before: float) -> None:
        self._command.order(time_limit=limit - used_before if limit else math.inf)
        if self._launch:  # the reason for its end names the limit
            self._launch.spec.max_runtime = format_duration(limit) if limit else None

    def kill(self) -> None:
        """Its attempt is over, and another may be using its mounts. So it gets no grace, and is not thawed."""
        self._room.is_discarded = True
        self._stop.set()
        self._go.set()
        send_signal(filter(None, [owner_of(self._folder)]), signal.SIGKILL)
        if self.wants_launch:
            self.wants_launch = False
            self._live(self._command.outcome_without_exit)

    def renew_lease(self, until: float) -> None:
        if self._launch and self._launch.fenced:
            self._command.order(lease_until=until)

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
                outcome = platform_error(self._node.name, "run the job", self.id, error)
            self._command.end()
            self._save(outcome)

        threading.Thread(target=life, name=self.id.key, daemon=True).start()

    def _run(self, launch: Launch, start: bool) -> Outcome:
        journal, state = self._journal, self._journal.state
        replica_folders = ReplicaFolders(self._folder, launch, self._node.host)
        state.output_aliases, state.has_peers = replica_folders.launch_spec.output_aliases, len(launch.peers) > 1
        state.workdir = WorkdirRules.of(launch.spec.save_workdir, replica_folders.launch_spec)
        state.checkpoint, state.checkpoint_rank = launch.checkpoint, launch.checkpoint_rank
        state.setup, state.diagnostics = replica_folders.setup, dict(replica_folders.launch_spec.diagnostics)
        if launch.workspace:
            state.workspace_id, state.home = launch.workspace.id, launch.workspace.home
        journal.advance(phase=max(self.report.phase, Phase.PREPARING))
        if launch.workspace:
            self._workspace.lend_programs(replica_folders, self._node.programs)
        with contextlib.ExitStack() as held:
            staging = self._with_retries(lambda: self._stage(replica_folders, stage, self._give_up_if_stopped))
            held.enter_context(staging.held)
            if launch.workspace:
                self._workspace.restore(replica_folders)
            self.outputs.prepare()
            self.recorder.note_restored_outputs(launch.checkpoint_time)
            ports = self._with_retries(lambda: held.enter_context(ports_for(launch, self.report.endpoint)))
            endpoint = endpoint_of(launch, self._node.address, self._node.host.hardware, ports.first)
            if not start:
                journal.advance(phase=Phase.PREPARED, endpoint=endpoint)
                self._go.wait()
            self._await_lease(launch)
            self._give_up_if_stopped()
            replica_folders.meet([endpoint] if start else self._endpoints)
            self.recorder.begin(launch.spec.log_metrics)
            with self.outputs.watched(replica_folders, self._is_frozen) as save_requests:
                assert save_requests is not None
                self._command.start(replica_folders, endpoint, save_requests, [*staging.locks, *ports.locks])
                return self._follow(replica_folders, staging.held)

    def _adopt(self, launch: Launch, start: bool) -> Outcome:
        replica_folders = ReplicaFolders(self._folder, launch, self._node.host, self._journal.state.setup)
        if launch.workspace:
            self._journal.state.home = launch.workspace.home
        if (until := self._node.lease_until()) > boot_clock():
            self.renew_lease(until)
        if (orders := self._command.adopt(replica_folders)) is None:
            if self.report.phase >= Phase.RUNNING:
                return self._command.outcome_without_exit()
            self._undo_staging()
            return self._run(launch, start)
        self.suspender.state = Suspended.model_validate(orders)
        if self.report.saves_asked > self.report.saves_answered:  # a script that still waits is counted anew
            self._journal.advance(saves_answered=self.report.saves_asked)
        with contextlib.ExitStack() as stack:
            if self._command.is_running:
                with self._journal.sparing_the_job("save its outputs while it runs"):
                    self.outputs.prepare()
                    stack.enter_context(self.outputs.watched(replica_folders, self._is_frozen))
            return self._follow(replica_folders, lambda: self._stage(replica_folders, lend, lambda: None).held)

    def _follow(self, replica_folders: ReplicaFolders, inputs: HeldInputs) -> Outcome:
        launch = replica_folders.launch
        self.observer = Observer(launch, replica_folders.volume("output"), self._progress, self._is_frozen)
        watched = [] if launch.workspace else self._node.host.hardware.given(launch.allocation)
        gpu_watch = GpuWatch(watched, self._journal, self._is_frozen)
        companions: list[Companion] = [
            self.observer.accompany,
            gpu_watch.accompany,
            partial(
                reporting_idle_devices, launch, self._node.host.hardware, self._journal, self._progress, self._is_frozen
            ),
            self.shells.serve(replica_folders, self._stop, inputs),
            partial(self.recorder.follow, launch),
            self._suspending(replica_folders),
        ]
        if launch.workspace:
            companions.append(partial(self._workspace.accompany, replica_folders, self._last_in_use))
        with self._node.host.pace.running(self.id.key):
            outcome = self.suspender.judge(self._command.follow(replica_folders, companions))
        gpu_watch.conclude(outcome)
        return outcome

    def _undo_staging(self) -> None:
        self._journal.state.setup.clear_away()
        remove_volumes(self._folder)

    def _await_lease(self, launch: Launch) -> None:
        """While the node's lease has lapsed, the job may have been started elsewhere."""
        while launch.fenced and self._node.lease_until() <= boot_clock() and not self._stop.wait(0.05):
            pass
        self.renew_lease(self._node.lease_until())

    def _suspending(self, replica_folders: ReplicaFolders) -> Companion:
        cgroup, allocation = replica_folders.setup.cgroup, replica_folders.launch.allocation

        def allow_extra(size: int) -> None:
            if cgroup:
                cgroup.change_memory(allocation.memory + size)

        return partial(self.suspender.accompany, GpuState(self._node.host.hardware.given(allocation)), allow_extra)

    def _progress(self) -> object:
        return self.log.size, self._command.printed_bytes, self.recorder.progress()

    def _last_in_use(self) -> float:
        """A workspace that is frozen cannot be used, so it is not idle."""
        return time.time() if self._is_frozen() else self.shells.last_shell_at

    def _is_frozen(self) -> bool:
        return self.suspender.state.suspended or self._command.has_lapsed

    def _stage(
        self,
        replica_folders: ReplicaFolders,
        step: Callable[[Staging, BlobStore], None],
        checkpoint: Callable[[], None],
    ) -> Staging:
        """What it returns holds the inputs in the node's cache. A failure releases them."""
        with contextlib.ExitStack() as held:
            node, notice = self._node, self._journal.notice
            staging = Staging(
                replica_folders, node.cache, held, notice, self._write_log, checkpoint, compiler=node.compiler
            )
            step(staging, node.store)
            node.cached_inputs.note(replica_folders.launch.inputs.fingerprints(), staging.keys)
            return replace(staging, held=held.pop_all())

    def _save(self, outcome: Outcome) -> None:
        node, writers = self._node, (self.log, self.outputs, self._workspace, self.recorder)
        wrap_up = WrapUp(self._folder, self._journal, *writers, node.name, node.host.hardware, node.store)
        ended_at = self.report.ended_at or self._command.ended_at
        wrap_up.report_end(self._launch, outcome, ended_at, failing=self._failing)
        outcome = wrap_up.store_files(self._launch, outcome, ended_at, self._with_retries)
        if self._launch and self._launch.spec.resumable and outcome.reason_code and not self.shells.is_retained:
            self._keep_checkpoint()  # not in a retained sandbox, where a shell may still change the files
        left = {"log_bytes": self.log.size, "left_no_points": not self.recorder.spool.size}
        self._journal.advance(phase=Phase.DONE, outcome=outcome, **left, retained=self.shells.retain())

    def _keep_checkpoint(self) -> None:
        try:
            keys = keep_saved_files(self._node.cache, self.outputs.folders)
        except Exception:  # the store has it
            log.exception("Could not keep the checkpoint of %s on this node.", self.id.key)
            return
        if keys and (saved := self.report.saves[-1].artifact):
            self._node.cached_inputs.note([saved.digest], keys)

    def _with_retries(self, step: Callable[[], T]) -> T:
        """The files stay on this disk for as long as the store is down."""

        def on_failure(reason: str) -> None:
            self._journal.notice(f"{reason} Node {self._node.name} keeps trying.")
            self.outputs.expect_the_bridge(within=0)
            if self.report.phase < Phase.RUNNING:
                self._give_up_if_stopped()

        return with_retries(partial(self._room.attempt, step), on_failure)

    def _write_log(self, text: str) -> None:
        self.log.append(text)
        self._node.on_change(self)

    def _give_up_if_stopped(self) -> None:
        if self._stop.is_set():
            raise _CancelledError
