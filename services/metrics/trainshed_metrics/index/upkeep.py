"""Indexing ahead of readers, dropping what was deleted, and rebuilding."""

import logging
from datetime import timedelta
from typing import Any

from sqlalchemy import select

from trainshed_metrics.context import Metrics
from trainshed_metrics.index.indexer import catch_up, forget
from trainshed_metrics.tables import JobRow
from trainshed_proto.errors import UnavailableError
from trainshed_proto.points import JobBrief, JobSelection
from trainshed_shared.database import now
from trainshed_shared.identity import Caller

log = logging.getLogger(__name__)

_OURSELVES = Caller("metrics", admin=True)
_ASKED_AT_ONCE = 1000


class Upkeep:
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._swept_at = now() - timedelta(days=1)  # older jobs are indexed when they are first read

    async def index_recent_jobs(self) -> None:
        began = now()
        recent = JobSelection(ran_after=self._swept_at - timedelta(minutes=1), with_hyperparameters=False)
        for job in [job for job in await self._metrics.briefs(_OURSELVES, recent) if job.replicas]:
            try:
                await catch_up(self._metrics, [job])
            except UnavailableError:
                raise
            except Exception:  # one job's points must not end the service, which serves everybody's logs too
                log.exception("Could not index job %s.", job.id)
        self._swept_at = began

    async def drop_job(self, event: dict[str, Any]) -> None:
        await forget(self._metrics, [event["id"]])

    async def drop_deleted_jobs(self) -> None:
        """For a job that was deleted while it was being indexed, or whose event was lost."""
        async with self._metrics.database.transaction() as session:
            indexed = list(await session.scalars(select(JobRow.id)))
        for start in range(0, len(indexed), _ASKED_AT_ONCE):
            asked = indexed[start : start + _ASKED_AT_ONCE]
            selection = JobSelection(jobs=asked, with_hyperparameters=False)
            existing = {job.id for job in await self._metrics.briefs(_OURSELVES, selection)}
            await forget(self._metrics, [job_id for job_id in asked if job_id not in existing])


async def rebuild(metrics: Metrics, jobs: list[JobBrief]) -> None:
    for job in jobs:
        await forget(metrics, [job.id])
        await catch_up(metrics, [job])
