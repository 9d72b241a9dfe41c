"""The bridge's link to one replica: it asks the runner to prepare it, and records its reports until it is done."""

import contextlib
import math
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from functools import partial
from typing import TypeVar

from trainshed_proto.errors import UnavailableError
from trainshed_proto.launch import Launch, Outcome, Phase, Report, WantsLaunch
from trainshed_proto.suspension import is_to_suspend
from trainshed_scheduler.bridge.cluster import Cluster
from trainshed_scheduler.bridge.diagnosis import own_faults
from trainshed_scheduler.bridge.records import Records
from trainshed_scheduler.bridge.remote_runner import RemoteRunner
from trainshed_shared.loops import with_retries

T = TypeVar("T")

_PATIENCE_SECONDS = 90


class _NodeLostError(Exception):
    pass


class ReplicaLink:
    def __init__(self, launch: Launch, report: Report, cluster: Cluster, records: Records) -> None:
        self.launch, self.report = launch, report
        self.name, self.key, self.node = launch.replica.name, launch.replica.key, launch.me.node
        self._cluster, self._records = cluster, records
        self.heard_at = 0.0
        self.kept_saves: list[int] = []
        self._backed_up_saves: set[int] = set()

    @property
    def runner(self) -> RemoteRunner:
        return self._cluster.runner(self.node)

    async def follow(
        self, on_news: Callable[[], None], may_start: Callable[[], bool], on_adoption: Callable[["ReplicaLink"], None]
    ) -> None:
        self._cluster.followed.add(self.key)
        try:
            # A runner remembers its replicas on disk, so repeating this cannot run the command twice.
            if self.report.phase == Phase.PLACED:
                await self._on_node(partial(self._prepare, may_start))
            while self.report.phase < Phase.DONE:
                if not await self._next_report():
                    await self._on_node(partial(self._have_adopted, may_start))
                    on_adoption(self)
                on_news()
        except _NodeLostError as error:
            await self._accept(self._as_lost(str(error)))
            on_news()
        finally:
            self._cluster.followed.discard(self.key)

    async def tell(self, call: Callable[[RemoteRunner], Awaitable[object]]) -> None:
        """Repeats the call until it is answered, or the replica's processes have ended."""

        async def unless_ended() -> None:
            if self.report.phase < Phase.SAVING:
                await call(self.runner)

        await with_retries(unless_ended)

    async def suspend(self, latest_order: Callable[[], int]) -> None:
        """Passes on an order to suspend, or to go on, for which Ray must first hold its resources again."""

        async def pass_on(runner: RemoteRunner) -> None:
            if not is_to_suspend(order := latest_order()):
                await self._cluster.reserve(self.key, self.node, self.launch.allocation)
            await runner.suspend(self.key, order)

        await self.tell(pass_on)

    async def forget(self) -> None:
        if self.report.suspension.order:  # it may have ended while its resources were reserved anew
            await self._cluster.release(self.key)
        if not self.report.retained:
            with contextlib.suppress(UnavailableError):  # the bridge's sweep deletes what is left
                await self.runner.forget(self.key)

    async def _prepare(self, may_start: Callable[[], bool]) -> None:
        async with self._cluster.preparing[self.node]:
            await self._cluster.reserve(self.key, self.node, self.launch.allocation)
            await self.runner.prepare(self.launch, may_start())

    async def _have_adopted(self, may_start: Callable[[], bool]) -> None:
        """It may be running, so it does not wait for Ray, which keeps the request until it has the room."""
        async with self._cluster.preparing[self.node]:
            await self.runner.prepare(self.launch, may_start())
        if not is_to_suspend(self.report.suspension.order):
            with contextlib.suppress(UnavailableError):
                await self._cluster.reserve(self.key, self.node, self.launch.allocation)

    async def _next_report(self) -> bool:
        """False if a new runner wants its launch first."""

        def ask() -> Awaitable[Report | WantsLaunch | None]:
            return self.runner.report(self.key, self.report.sequence, self.saves_in_use, len(self._cluster.followed))

        report = await self._on_node(ask)
        if report is None:
            raise _NodeLostError(f"Node {self.node} came back without the job's files.")
        if report == "wants_launch":
            return False
        heard_at = time.time()
        if report.sequence > self.report.sequence:
            await self._accept(report)
        self.heard_at = heard_at
        return True

    @property
    def saves_in_use(self) -> list[int]:
        return [*self.kept_saves, *self._backed_up_saves]

    async def _accept(self, report: Report) -> None:
        if not self.report.checks and (faults := own_faults(report.checks)):  # before the node is offered to other jobs
            await with_retries(partial(self._records.findings.cordon, faults))
        # Ray's reservation is released first, or the next job could be placed before Ray has room for it.
        order = report.suspension.order
        is_newly_suspended = order > self.report.suspension.order and is_to_suspend(order)
        if is_newly_suspended or self.report.phase < Phase.SAVING <= report.phase:
            await self._cluster.release(self.key)
        is_being_backed_up = await with_retries(partial(self._records.record, self.launch.replica, report))
        if is_being_backed_up:
            self._backed_up_saves |= {*self.kept_saves, *(save.number for save in self.report.saves)}
        else:
            self._backed_up_saves = set()
        self.report = report

    def _as_lost(self, reason: str) -> Report:
        changes = {
            "sequence": self.report.sequence + 1,
            "phase": Phase.DONE,
            "outcome": Outcome(reason_code="node_lost", reason=reason),
            "ended_at": self.report.ended_at or datetime.fromtimestamp(self.heard_at or time.time(), UTC),
        }
        return self.report.model_copy(update=changes)

    async def _on_node(self, call: Callable[[], Awaitable[T]]) -> T:
        """Silence alone proves nothing: the replica may still run, and must not be started again elsewhere."""
        began, refused_since = time.monotonic(), math.inf  # the first call may wait long for its turn

        async def attempt() -> T:
            nonlocal refused_since
            try:
                return await call()
            except UnavailableError as error:
                now = time.monotonic()
                if self._cluster.is_lost(self.node) and (now > began + _PATIENCE_SECONDS or not self._awaits_return):
                    raise _NodeLostError(f"Node {self.node} was lost: it has died, or is cut off.") from None
                refused_since = min(refused_since, now) if self._cluster.answers(self.node) else now
                if now > refused_since + _PATIENCE_SECONDS:
                    raise _NodeLostError(f"{error.detail} Gave up after {_PATIENCE_SECONDS}s.") from None
                raise

        return await with_retries(attempt)

    @property
    def _awaits_return(self) -> bool:
        """A node that comes back stores the last log lines and outputs, which is worth a wait that delays nothing."""
        retry = self.launch.spec.retry
        delays_others = len(self.launch.peers) > 1 or (retry and retry.max and "node_lost" in retry.when)
        return self._cluster.nodes_may_return and not delays_others
