"""Clears a cluster of the replicas and reservations that no live attempt accounts for."""

import asyncio
import contextlib
import time
from collections.abc import Collection

from trainshed_proto.errors import UnavailableError
from trainshed_scheduler.bridge.cluster import Cluster
from trainshed_scheduler.bridge.records import Records
from trainshed_scheduler.bridge.retained import RetainedReplicas

_SWEEP_SECONDS = 60


class Sweeper:
    def __init__(self, cluster: Cluster, records: Records, retained: RetainedReplicas) -> None:
        self._cluster, self._records, self._retained = cluster, records, retained
        self._swept_at = time.monotonic()

    async def sweep(self, nodes: Collection[str]) -> None:
        """At once for a node that is back, since a replaced attempt may hold its devices. Else now and then."""
        if time.monotonic() > self._swept_at + _SWEEP_SECONDS:
            self._swept_at = time.monotonic()
        else:
            nodes = [node for node in nodes if node not in self._cluster.swept]
        if not nodes:
            return
        # The cluster is read before the database, so what was started in between is not taken for a leftover.
        reservations = await self._cluster.reservations()
        held = dict(zip(nodes, await asyncio.gather(*map(self._keys_on, nodes)), strict=True))
        wanted = await self._records.live_replicas()
        wanted |= await self._retained.keys()  # read last: a replica is retained before its attempt ends
        for key in set(reservations) - wanted:
            await self._cluster.release(key)
        await asyncio.gather(*(self._clear(node, keys - wanted) for node, keys in held.items() if keys is not None))

    async def _keys_on(self, node: str) -> set[str] | None:
        with contextlib.suppress(UnavailableError):
            return set(await self._cluster.runner(node).keys())
        return None

    async def _clear(self, node: str, leftovers: set[str]) -> None:
        with contextlib.suppress(UnavailableError):
            for key in leftovers:
                await self._cluster.runner(node).forget(key)
            if leftovers:  # they may have written to the store since their jobs' space was freed
                await self._records.clean_up({key.partition(".")[0] for key in leftovers})
            if leftovers.isdisjoint(await self._cluster.runner(node).holding()):
                self._cluster.swept.add(node)
