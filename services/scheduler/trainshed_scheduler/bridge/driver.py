"""Takes one attempt from its placement to its end. Every step may be repeated, so a new bridge just resumes."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NoReturn, get_args

from trainshed_proto.files import Artifact
from trainshed_proto.jobs import JobState
from trainshed_proto.launch import Launch, Phase
from trainshed_scheduler.bridge.cluster import Cluster
from trainshed_scheduler.bridge.collector import Collector
from trainshed_scheduler.bridge.losses import why_given_up
from trainshed_scheduler.bridge.records import Assignment, Records, Standing
from trainshed_scheduler.bridge.remote_runner import RemoteRunner
from trainshed_scheduler.bridge.replica_link import ReplicaLink
from trainshed_scheduler.bridge.watcher import Watcher
from trainshed_scheduler.state.attempts.verdict import Member, patience
from trainshed_scheduler.state.findings import Trouble
from trainshed_shared.loops import background, heed_cancellation, wait_for, with_retries
from trainshed_shared.store import BlobStore

_LOOK_SECONDS = 1


class Orders:
    """What the database says of an attempt, for its driver."""

    def __init__(self) -> None:
        self.standing = Standing()
        self.withdraw: Callable[[], object] = lambda: None  # called if the attempt ends without its driver
        self.changed, self.suspension_changed, self.stacks_wanted = asyncio.Event(), asyncio.Event(), asyncio.Event()

    def note(self, standing: Standing) -> None:
        before, self.standing = self.standing, standing
        if any(getattr(standing, key) != getattr(before, key) for key in ("state", "stop_grace", "max_runtime")):
            self.changed.set()
        if standing.suspension_order != before.suspension_order:
            self.suspension_changed.set()
        if standing.wants_stacks:
            self.stacks_wanted.set()


class Driver:
    def __init__(
        self, assignment: Assignment, orders: Orders, cluster: Cluster, records: Records, store: BlobStore
    ) -> None:
        self._attempt, self._orders, self._records = assignment.attempt, orders, records
        self._assignment, self._cluster = assignment, cluster
        self._links = [ReplicaLink(*each, cluster, records, self._why_given_up) for each in assignment.replicas]
        self._gang = [Member.of(launch, report) for launch, report in assignment.replicas]
        self._collector = Collector(assignment, self._links, records, store)
        self._watcher = Watcher(self._attempt, self._links, records)
        self._tasks = asyncio.TaskGroup()
        self._started = False
        self._stopped: dict[str, float] = {}  # each with the grace period that it was given
        self._ending_since: float | None = None
        # The limit that each is known to have. The bridge before may have died before it passed on a new one.
        self._time_limits = {
            link.name: link.launch.time_limit for link in self._links if link.report.phase == Phase.PLACED
        }

    async def run(self) -> None:
        driving = asyncio.create_task(self._drive())
        self._orders.withdraw = driving.cancel
        try:
            await driving
        except asyncio.CancelledError:
            heed_cancellation()
            # Its owner has discarded outputs that waited for room in the store. The sweeper clears its nodes.
            self._cluster.swept -= {link.node for link in self._links}
            self._cluster.members.changed.set()
        else:
            await asyncio.gather(*(link.forget() for link in self._links))

    async def _drive(self) -> None:
        watching = self._watcher.watch(self._is_running)
        stacks = self._watcher.serve_stacks(self._orders.stacks_wanted)
        async with background(self._collector.collect(), watching, stacks, self._pass_on_suspensions()), self._tasks:
            for link in self._links:
                following = link.follow(self._note_news, self._may_start_at_once, self._is_wanted, self._repeat_orders)
                self._tasks.create_task(following)
            while any(link.report.phase < Phase.DONE for link in self._links):
                self._pass_on_time_limit()
                self._start_or_stop()
                await wait_for(self._orders.changed, _LOOK_SECONDS if self._ending_since else None)
        await self._conclude()

    def _may_start_at_once(self) -> bool:
        return len(self._links) == 1 and self._orders.standing.state == JobState.STARTING

    def _is_wanted(self) -> bool:
        return self._ending_since is None

    def _why_given_up(self, launch: Launch) -> str | None:
        has_ended = all(link.report.phase == Phase.DONE for link in self._links)
        standing, is_ending = self._orders.standing, self._ending_since is not None
        reason = why_given_up(launch, self._assignment, standing, self._cluster, is_ending=is_ending)
        return reason or (self._cluster.why_lost(launch.me.node) if has_ended else None)

    def _is_running(self) -> bool:
        return self._orders.standing.state == JobState.RUNNING and not self._ending_since

    async def _pass_on_suspensions(self) -> NoReturn:
        while True:
            await self._orders.suspension_changed.wait()
            self._orders.suspension_changed.clear()
            await self._links[0].suspend(lambda: self._orders.standing.suspension_order)

    def _repeat_orders(self, link: ReplicaLink) -> None:
        """The runner before may have died before it acted on them."""
        self._started = False
        self._stopped.pop(link.name, None)
        self._time_limits.pop(link.name, None)
        if self._orders.standing.suspension_order:
            self._orders.suspension_changed.set()

    def _note_news(self) -> None:
        self._orders.changed.set()
        self._collector.news.set()

    def _start_or_stop(self) -> None:
        """Starts all once all have prepared, and stops the rest once the outcome is certain."""
        seconds = 0 if self._orders.standing.state == JobState.STOPPING else patience(self._members())
        if seconds is not None:
            self._ending_since = self._ending_since or time.monotonic()
            if time.monotonic() - self._ending_since >= seconds:
                self._stop_all()
        elif not self._started and all(link.report.phase >= Phase.PREPARED for link in self._links):
            self._started = True
            endpoints = [link.report.endpoint for link in self._links]
            for link in self._links:
                if link.report.phase == Phase.PREPARED:
                    self._tell(link, partial(RemoteRunner.start, key=link.key, endpoints=endpoints))

    def _pass_on_time_limit(self) -> None:
        async def tell_latest(runner: RemoteRunner, key: str) -> None:
            await runner.set_time_limit(key, self._orders.standing.max_runtime, self._orders.standing.time_used)

        standing = self._orders.standing
        seconds = standing.max_runtime - standing.time_used if standing.max_runtime else None
        for link in self._links:
            if Phase.PLACED < link.report.phase < Phase.SAVING and self._time_limits.get(link.name, -1) != seconds:
                self._time_limits[link.name] = seconds
                self._tell(link, partial(tell_latest, key=link.key))

    def _stop_all(self) -> None:
        by_a_watch = self._orders.standing.reason_code in get_args(Trouble)
        failing = by_a_watch or any(member.failed for member in self._members())
        grace = self._orders.standing.stop_grace
        for link in self._links:
            # A runner does not know a replica that is only placed.
            if Phase.PLACED < link.report.phase < Phase.SAVING and self._stopped.get(link.name) != grace:
                self._stopped[link.name] = grace
                self._tell(link, partial(RemoteRunner.stop, key=link.key, failing=failing, grace=grace))

    def _tell(self, link: ReplicaLink, call: Callable[[RemoteRunner], Awaitable[object]]) -> None:
        self._tasks.create_task(link.tell(call))

    def _members(self) -> list[Member]:
        return [member._replace(report=link.report) for member, link in zip(self._gang, self._links, strict=True)]

    async def _conclude(self) -> None:
        output = await self._collector.conclude(self._members())
        if self._links[0].launch.inputs.output:
            await with_retries(partial(self._records.notice, self._attempt, await self._deliver(output)))
        await self._watcher.conclude(self._members())
        await with_retries(partial(self._records.finish, self._attempt, self._members()))

    async def _deliver(self, output: Artifact | None) -> str:
        """Any of the attempt's nodes can copy its files to the job's `output` storage. Returns a notice."""
        audience = await with_retries(partial(self._records.audience, self._attempt))  # it may have changed
        for link in self._links:
            if notice := await link.deliver(output, audience):
                return notice
        return "The code, log and outputs were not copied to the job's storage, as none of its nodes answers."
