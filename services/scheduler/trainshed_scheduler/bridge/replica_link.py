"""The bridge's link to one replica: it asks the runner to prepare it, and records its reports until it is done."""

import asyncio
import contextlib
import itertools
import math
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from functools import partial
from typing import TypeVar

from trainshed_proto.errors import UnavailableError
from trainshed_proto.files import Artifact
from trainshed_proto.launch import AttemptId, Launch, Outcome, Phase, ReasonCode, Report, WantsLaunch
from trainshed_proto.suspension import is_to_suspend
from trainshed_scheduler.bridge.cluster import Cluster
from trainshed_scheduler.bridge.diagnosis import own_faults
from trainshed_scheduler.bridge.records import Records
from trainshed_scheduler.bridge.remote_runner import RemoteRunner
from trainshed_shared.loops import with_retries

T = TypeVar("T")

_RESERVING_SECONDS = 90  # on a cluster without other users, where only a fault keeps Ray from it
_RESERVING_PAUSE_SECONDS = 3  # a try holds the node's free devices, which the other users must get too
_ABSENCE_LOOK_SECONDS = 0.25


class _GivenUpError(Exception):
    def __init__(self, reason: str, code: ReasonCode = "node_lost") -> None:
        self.outcome = Outcome(reason_code=code, reason=reason)


class ReplicaLink:
    def __init__(
        self,
        launch: Launch,
        report: Report,
        cluster: Cluster,
        records: Records,
        why_given_up: Callable[[Launch], str | None],
    ) -> None:
        self.launch, self.report = launch, report
        self.name, self.key, self.node = launch.replica.name, launch.replica.key, launch.me.node
        self._cluster, self._records, self._why_given_up = cluster, records, why_given_up
        self._refused_since = math.inf
        self.heard_at = 0.0
        self.kept_saves: list[int] = []
        self._backed_up_saves: set[int] = set()

    @property
    def runner(self) -> RemoteRunner:
        return self._cluster.runner(self.node)

    async def follow(
        self,
        on_news: Callable[[], None],
        may_start: Callable[[], bool],
        is_wanted: Callable[[], bool],
        on_adoption: Callable[["ReplicaLink"], None],
    ) -> None:
        self._cluster.followed.add(self.key)
        try:
            # A runner remembers its replicas on disk, so repeating this cannot run the command twice.
            if self.report.phase == Phase.PLACED:
                await self._hand_over(may_start, is_wanted)
            while self.report.phase < Phase.DONE:
                if not await self._next_report():
                    await self._on_node(partial(self._have_adopted, may_start))
                    on_adoption(self)
                on_news()
        except _GivenUpError as error:
            await self._give_up(error.outcome)
            on_news()
        finally:
            self._cluster.followed.discard(self.key)

    async def tell(self, call: Callable[[RemoteRunner], Awaitable[object]]) -> None:
        """Repeats the call until it is answered, or the replica's processes have ended."""

        async def unless_ended() -> None:
            while self.report.phase < Phase.SAVING and self._cluster.is_absent(self.node):
                await asyncio.sleep(_ABSENCE_LOOK_SECONDS)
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

    async def deliver(self, output: Artifact | None, audience: list[str] | None) -> str | None:
        """Has its node copy the attempt's files to the job's storage. Returns a notice, or None if the node is lost."""
        launch, notice = self.launch.model_copy(update={"audience": audience}), None
        with contextlib.suppress(_GivenUpError):
            while notice is None:
                notice = await self._on_node(lambda: self.runner.deliver(launch, output))
        return notice

    async def forget(self) -> None:
        if self.report.suspension.order:  # it may have ended while its resources were reserved anew
            await self._cluster.release(self.key)
        if not self.report.retained:
            with contextlib.suppress(UnavailableError):  # the bridge's sweep deletes what is left
                await self.runner.forget(self.key)

    async def _hand_over(self, may_start: Callable[[], bool], is_wanted: Callable[[], bool]) -> None:
        """Waits for as long as the cluster's other users hold its resources."""
        for refusals in itertools.count():
            if await self._on_node(partial(self._prepare, may_start)):
                return
            if not is_wanted():
                raise _GivenUpError("Stopped before it started.", "stopped")
            if refusals == 1:  # a busy Ray may need a second try
                notice = f"It waits for the cluster's other users to free its resources on node {self.node}."
                attempt = AttemptId(self.launch.replica.job_id, self.launch.replica.attempt)
                await with_retries(partial(self._records.notice, attempt, notice))
            await asyncio.sleep(_RESERVING_PAUSE_SECONDS if refusals else 0)

    async def _prepare(self, may_start: Callable[[], bool]) -> bool:
        """Returns whether the runner has the replica."""
        async with self._cluster.preparing[self.node]:
            try:
                await self._cluster.reserve(self.key, self.node, self.launch.allocation)
            except UnavailableError as error:
                if not self._cluster.has_other_users and not self._is_refused_for_good():
                    raise
                if self.key in await self.runner.keys():  # an earlier bridge has handed it over
                    return True
                if self._cluster.has_other_users:
                    return False
                raise _GivenUpError(f"{error.detail} Gave up after {_RESERVING_SECONDS}s.") from None
            await self.runner.prepare(self.launch, may_start())
        return True

    def _is_refused_for_good(self) -> bool:
        now = time.monotonic()
        self._refused_since = min(self._refused_since, now) if self._cluster.answers(self.node) else math.inf
        return now >= self._refused_since + _RESERVING_SECONDS

    async def _have_adopted(self, may_start: Callable[[], bool]) -> None:
        """It may be running, so it does not wait for Ray, which keeps the request until it has the room."""
        async with self._cluster.preparing[self.node]:
            await self.runner.prepare(self.launch, may_start())
        if self.report.phase < Phase.SAVING and not is_to_suspend(self.report.suspension.order):
            reserve = partial(self._cluster.reserve, self.key, self.node, self.launch.allocation)
            try:
                await reserve()
            except UnavailableError:  # the old one may be bound to the Ray node that this machine was before
                await self._cluster.release(self.key)
                with contextlib.suppress(UnavailableError):
                    await reserve()

    async def _next_report(self) -> bool:
        """False if a new runner wants its launch first."""

        def ask() -> Awaitable[Report | WantsLaunch | None]:
            return self.runner.report(self.key, self.report.sequence, self.saves_in_use, len(self._cluster.followed))

        report = await self._on_node(ask)
        if report is None:
            raise _GivenUpError(f"Node {self.node} came back without the job's files.")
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

    async def _give_up(self, outcome: Outcome) -> None:
        """Its time counts only until it was last known to run."""
        # A quiet replica seldom reports. That its node answered says more, unless the node has come back without it.
        answered_at = self._cluster.last_answer(self.node) if self._why_given_up(self.launch) else 0
        if latest := max(self.heard_at, answered_at):
            heard_at: datetime | None = datetime.fromtimestamp(latest, UTC)
        else:
            heard_at = await with_retries(partial(self._records.last_seen, self.node))
        changes = {
            "sequence": self.report.sequence + 1,
            "phase": Phase.DONE,
            "outcome": outcome,
            "ended_at": self.report.ended_at or heard_at or self.report.started_at or datetime.now(UTC),
        }
        await self._accept(self.report.model_copy(update=changes))
        self._cluster.swept.discard(self.node)  # it may have come back meanwhile

    async def _on_node(self, call: Callable[[], Awaitable[T]]) -> T:
        """Repeats the call until it is answered, or the replica is given up."""

        async def attempt() -> T:
            while self._cluster.is_absent(self.node):  # for days, perhaps, so without a line in the log
                self._raise_if_given_up()
                await asyncio.sleep(_ABSENCE_LOOK_SECONDS)
            try:
                return await call()
            except UnavailableError:
                self._raise_if_given_up()
                raise

        return await with_retries(attempt)

    def _raise_if_given_up(self) -> None:
        if reason := self._why_given_up(self.launch):
            raise _GivenUpError(reason)
