"""The bridge's loops."""

import asyncio
from typing import NoReturn

from trainshed_proto.launch import AttemptId
from trainshed_scheduler.bridge.cluster import Cluster
from trainshed_scheduler.bridge.driver import Driver, Orders
from trainshed_scheduler.bridge.leases import Leases
from trainshed_scheduler.bridge.records import Assignment, Records
from trainshed_scheduler.bridge.retained import RetainedReplicas
from trainshed_scheduler.bridge.roster import call_roll
from trainshed_scheduler.bridge.sweeper import Sweeper
from trainshed_scheduler.state.schema import WAKE_BRIDGE, WAKE_LEASES, WAKE_RETAINED
from trainshed_shared.database import Database
from trainshed_shared.loops import repeat, wait_for, with_retries
from trainshed_shared.store import BlobStore

_ROLL_CALL_SECONDS = 5


class Bridge:
    def __init__(self, cluster: Cluster, database: Database, records: Records, store: BlobStore) -> None:
        self._cluster, self._database, self._records, self._store = cluster, database, records, store
        self._orders: dict[AttemptId, Orders] = {}
        self._retained = RetainedReplicas(database, cluster)
        self._sweeper = Sweeper(cluster, records, self._retained)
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
            self._tasks.create_task(Leases(self._database, self._cluster).run(self._database.signal(WAKE_LEASES)))

    async def _drive_live_attempts(self) -> None:
        live = await self._records.live_attempts()
        for attempt in live.keys() & self._orders.keys():
            self._orders[attempt].note(live[attempt])
        for attempt in self._orders.keys() - live.keys():
            self._orders[attempt].withdraw()
        for assignment in await self._records.assignments([each for each in live if each not in self._orders]):
            orders = self._orders[assignment.attempt] = Orders()
            orders.note(live[assignment.attempt])
            self._tasks.create_task(self._drive(assignment, orders))
        self._has_read_attempts.set()

    async def _drive(self, assignment: Assignment, orders: Orders) -> None:
        await Driver(assignment, orders, self._cluster, self._records, self._store).run()
        del self._orders[assignment.attempt]

    async def _watch_cluster(self) -> NoReturn:
        await self._has_read_attempts.wait()  # which fails invalid jobs, so the first sweep stops their replicas
        while True:
            ready = await with_retries(lambda: call_roll(self._cluster, self._database, self._sweeper))
            members = self._cluster.members
            pause = 0.2 if not ready else 1 if len(ready) < len(members.all()) else _ROLL_CALL_SECONDS
            await wait_for(members.changed, pause)
