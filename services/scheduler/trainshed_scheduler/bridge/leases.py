"""Grants nodes the long leases of planned stops, and takes them back afterwards."""

import asyncio
import contextlib
import time
from typing import NoReturn

from sqlalchemy import select, update

from trainshed_proto.errors import UnavailableError
from trainshed_scheduler.bridge.cluster import Cluster
from trainshed_scheduler.state.planned_stops import GRANTING_SECONDS
from trainshed_scheduler.state.schema import WAKE_LEADER
from trainshed_scheduler.state.tables import NodeRow
from trainshed_shared.database import Database, notify, now
from trainshed_shared.loops import repeat

_LOOK_SECONDS, _SWEEP_SECONDS = 1, 60
_CALLED_OFF_SECONDS = 15 * 60  # a node that is still up by then is not going to stop


class Leases:
    def __init__(self, database: Database, cluster: Cluster) -> None:
        self._database, self._cluster = database, cluster

    async def run(self, wake: asyncio.Event) -> NoReturn:
        await repeat(
            self._tend, every=lambda: _LOOK_SECONDS if self._cluster.long_leases else _SWEEP_SECONDS, wake=wake
        )

    async def _tend(self) -> None:
        query = select(NodeRow).where(NodeRow.cluster == self._cluster.name, NodeRow.long_lease.is_not(None))
        async with self._database.transaction() as session:
            nodes = list(await session.scalars(query))
        self._cluster.long_leases = {node.name: node.long_lease or 0 for node in nodes}
        await asyncio.gather(*map(self._settle, nodes))

    async def _settle(self, node: NodeRow) -> None:
        age = (now() - (node.stop_announced_at or now())).total_seconds()
        head_has_restarted = time.monotonic() - self._cluster.members.answering_since < age
        with contextlib.suppress(UnavailableError):
            if not node.lease_granted and age < GRANTING_SECONDS:
                await self._cluster.runner(node.name).set_long_lease(node.long_lease or 0)
                await self._record(node, lease_granted=True)
            elif age > _CALLED_OFF_SECONDS or head_has_restarted:
                await self._cluster.runner(node.name).set_long_lease(None)
            if await self._cluster.runner(node.name).has_ordinary_lease():
                await self._record(node, long_lease=None, stop_announced_at=None)

    async def _record(self, node: NodeRow, **values: object) -> None:
        """Unless another stop has been announced meanwhile."""
        change = update(NodeRow).filter_by(name=node.name, stop_announced_at=node.stop_announced_at).values(values)
        async with self._database.transaction() as session:
            await session.execute(change)
            notify(session, WAKE_LEADER)
