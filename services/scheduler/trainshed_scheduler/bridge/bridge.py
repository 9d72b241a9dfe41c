"""The bridge's loops."""

import asyncio
import contextlib
import itertools
from typing import NoReturn

from trainshed_proto.errors import UnavailableError
from trainshed_proto.launch import AttemptId
from trainshed_scheduler.bridge.cluster import Cluster
from trainshed_scheduler.bridge.driver import Driver, Orders
from trainshed_scheduler.bridge.records import Assignment, Records
from trainshed_scheduler.bridge.retained import RetainedReplicas
from trainshed_scheduler.bridge.roster import call_roll
from trainshed_scheduler.state.schema import WAKE_BRIDGE, WAKE_RETAINED
from trainshed_shared.database import Database
from trainshed_shared.loops import repeat, wait_for, with_retries
from trainshed_shared.store import BlobStore

_ROLL_CALL_SECONDS = 5
_ROLL_CALLS_PER_SWEEP = 12


class Bridge:
    def __init__(self, cluster: Cluster, database: Database, records: Records, store: BlobStore) -> None:
        self._cluster, self._database, self._records, self._store = cluster, database, records, store
        self._orders: dict[AttemptId, Orders] = {}
        self._retained = RetainedReplicas(database, cluster)
        self._tasks = asyncio.TaskGroup()
        self._has_read_attempts = asyncio.Event()

    async def run(self) -> None:
        """A failure in any task ends them all, and the process with them."""
        wake = self._database.signal(WAKE_BRIDGE)
        async with self._tasks:
            self._tasks.create_task(self._database.listen())
            self._tasks.create_task(self._watch_cluster())
            self._tasks.create_task(repeat(self._drive_live_attempts, every=10, wake=wake))
            self._tasks.create_task(self._retained.run(self._database.signal(WAKE_RETAINED)))

    async def _drive_live_attempts(self) -> None:
        live = await self._records.live_attempts()
        for attempt in live.keys() & self._orders.keys():
            self._orders[attempt].note(live[attempt])
        for assignment in await self._records.assignments([each for each in live if each not in self._orders]):
            orders = self._orders[assignment.attempt] = Orders()
            orders.note(live[assignment.attempt])
            self._tasks.create_task(self._drive(assignment, orders))
        self._has_read_attempts.set()

    async def _drive(self, assignment: Assignment, orders: Orders) -> None:
        await Driver(assignment, orders, self._cluster, self._records, self._store).run()
        del self._orders[assignment.attempt]

    async def _watch_cluster(self) -> NoReturn:
        rounds = itertools.count()
        while True:
            ready = await with_retries(lambda: call_roll(self._cluster, self._database))
            if ready and next(rounds) % _ROLL_CALLS_PER_SWEEP == 0:
                with contextlib.suppress(UnavailableError):
                    await self._sweep(ready)
            members = self._cluster.members
            pause = 0.2 if not ready else 2 if len(ready) < len(members.all()) else _ROLL_CALL_SECONDS
            await wait_for(members.changed, pause)

    async def _sweep(self, nodes: list[str]) -> None:
        """Remove the reservations and the replicas that no live attempt accounts for."""
        await self._has_read_attempts.wait()  # which fails invalid jobs, so the first sweep stops their replicas
        # The cluster is read before the database, so what was started in between is not taken for a leftover.
        reservations = await self._cluster.reservations()
        held = [(node, key) for node in nodes for key in await self._cluster.runner(node).keys()]
        live = {f"{job_id}.{number}" for job_id, number in await self._records.live_attempts()}
        retained = await self._retained.keys()  # read last: a replica is retained before its attempt ends
        for key in reservations:
            if key.rpartition(".")[0] not in live:
                await self._cluster.release(key)
        for node, key in held:
            if key.rpartition(".")[0] not in live and key not in retained:
                await self._cluster.runner(node).forget(key)
