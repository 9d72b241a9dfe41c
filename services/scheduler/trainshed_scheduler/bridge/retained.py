"""Has nodes delete retained replicas when their time is up, and notices those that a node has lost."""

import asyncio
import contextlib
from datetime import datetime
from typing import NamedTuple, NoReturn

from sqlalchemy import select, tuple_, update

from trainshed_proto.errors import UnavailableError
from trainshed_proto.launch import ReplicaId
from trainshed_scheduler.bridge.cluster import Cluster
from trainshed_scheduler.state.tables import AttemptRow, ReplicaRow
from trainshed_shared.database import Database, now
from trainshed_shared.loops import repeat

_LOOK_SECONDS, _SWEEP_SECONDS = 5, 60


class _Retained(NamedTuple):
    row: tuple[int, int]
    node: str
    until: datetime


class RetainedReplicas:
    def __init__(self, database: Database, cluster: Cluster) -> None:
        self._database, self._cluster = database, cluster
        self._known: dict[str, _Retained] = {}

    async def keys(self) -> set[str]:
        return set(await self._load())

    async def run(self, wake: asyncio.Event) -> NoReturn:
        await repeat(self._tend, every=lambda: _LOOK_SECONDS if self._known else _SWEEP_SECONDS, wake=wake)

    async def _tend(self) -> None:
        current = await self._load()
        deleted = {key: each._replace(until=now()) for key, each in self._known.items() if key not in current}
        every = current | deleted
        ended = await asyncio.gather(*(self._end_on(node, every) for node in {each.node for each in every.values()}))
        over = {key for keys in ended for key in keys}
        if over:
            chosen = tuple_(ReplicaRow.attempt_id, ReplicaRow.rank).in_([every[key].row for key in over])
            async with self._database.transaction() as session:
                await session.execute(update(ReplicaRow).where(chosen).values(retained_until=None))
        self._known = {key: each for key, each in current.items() if key not in over}

    async def _end_on(self, node: str, every: dict[str, _Retained]) -> set[str]:
        here = {key for key, each in every.items() if each.node == node}
        over = {key for key in here if every[key].until <= now() or self._cluster.why_lost(node)}
        with contextlib.suppress(UnavailableError):  # the sweep gets them later
            over |= here.difference(await self._cluster.runner(node).retained())  # a restarted runner keeps none
            for key in over:
                await self._cluster.runner(node).forget(key)
        return over

    async def _load(self) -> dict[str, _Retained]:
        query = select(ReplicaRow, AttemptRow.job_id, AttemptRow.number).join(AttemptRow)
        query = query.where(ReplicaRow.retained_until.is_not(None), AttemptRow.cluster == self._cluster.name)
        retained = {}
        async with self._database.transaction() as session:
            for row, job_id, number in await session.execute(query):
                key = ReplicaId(job_id=job_id, attempt=number, role=row.role, index=row.index).key
                retained[key] = _Retained((row.attempt_id, row.rank), row.node, row.retained_until or now())
        return retained
