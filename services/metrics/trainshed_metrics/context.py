"""The metrics service's settings and connections."""

import asyncio
from dataclasses import dataclass, field
from typing import Annotated
from urllib.parse import quote
from weakref import WeakValueDictionary

from fastapi import Depends, Request

from trainshed_metrics.logs.news import JobNews
from trainshed_proto.jobs import Job
from trainshed_proto.points import JobBrief, JobBriefs, JobSelection
from trainshed_shared.bus import Bus
from trainshed_shared.database import Database
from trainshed_shared.identity import Caller
from trainshed_shared.settings import BusSettings, DatabaseSettings, ServerUrl, ServiceSettings, StoreSettings
from trainshed_shared.store import BlobStore
from trainshed_shared.web.peer import Peer
from trainshed_shared.web.service import API


class MetricsSettings(ServiceSettings, DatabaseSettings, BusSettings, StoreSettings):
    scheduler_url: ServerUrl


@dataclass(frozen=True)
class Metrics:
    database: Database
    store: BlobStore
    bus: Bus
    scheduler: Peer
    job_news: JobNews = field(default_factory=JobNews)
    # By job. They save work: what keeps two processes from indexing a part twice is the lock on the job's row.
    indexing: WeakValueDictionary[str, asyncio.Lock] = field(default_factory=WeakValueDictionary)

    async def job(self, caller: Caller, job_id: str) -> Job:
        """The scheduler decides whether the caller may see it."""
        return Job.model_validate_json(await self.scheduler.call(caller, "GET", f"{API}/jobs/{quote(job_id)}"))

    async def briefs(self, caller: Caller, wanted: JobSelection) -> list[JobBrief]:
        """The selected jobs that the caller may see, newest first."""
        answer = await self.scheduler.call(caller, "POST", "/internal/job-briefs", wanted)
        return JobBriefs.model_validate_json(answer).items


async def _metrics(request: Request) -> Metrics:
    metrics: Metrics = request.app.state.metrics
    return metrics


Context = Annotated[Metrics, Depends(_metrics)]
