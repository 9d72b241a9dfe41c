"""Completes recorded publications. The registry makes one version for each, however often it is asked."""

import asyncio
from functools import partial

import httpx
from sqlalchemy import select
from sqlalchemy.orm import undefer

from trainshed_proto.errors import TrainshedError, UnavailableError
from trainshed_proto.pins import PublicationRequest, PublishedVersion
from trainshed_scheduler.api.context import Scheduler
from trainshed_scheduler.state.queries import lock_job
from trainshed_scheduler.state.tables import PublicationRow
from trainshed_scheduler.state.transitions import add_to_timeline
from trainshed_shared.identity import Caller
from trainshed_shared.loops import repeat, with_retries


class Publisher:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._under_way: set[str] = set()
        self._tasks = asyncio.TaskGroup()

    async def run(self, wake: asyncio.Event) -> None:
        async with self._tasks:
            await repeat(self._take_up_pending, every=30, wake=wake)

    async def _take_up_pending(self) -> None:
        pending = select(PublicationRow).filter_by(state="publishing").options(undefer(PublicationRow.request))
        async with self._scheduler.database.transaction() as session:
            rows = list(await session.scalars(pending))
        for row in rows:
            if row.id not in self._under_way:  # each by itself, so that a large one delays no other
                self._under_way.add(row.id)
                self._tasks.create_task(self._see_through(row))

    async def _see_through(self, row: PublicationRow) -> None:
        result = await with_retries(partial(self._ask_registry, row))
        await with_retries(partial(self._record, row, result))
        self._under_way.remove(row.id)

    async def _ask_registry(self, row: PublicationRow) -> PublishedVersion | str:
        """The version, or why there is none."""
        caller, request = Caller(row.publisher, row.as_admin), PublicationRequest.model_validate(row.request)
        try:
            answer = await self._scheduler.registry.call(
                caller, "PUT", f"/internal/publications/{row.id}", request, slow=True
            )
        except UnavailableError:
            raise
        except (TrainshedError, httpx.HTTPStatusError) as error:
            return str(error)
        return PublishedVersion.model_validate_json(answer)

    async def _record(self, pending: PublicationRow, result: PublishedVersion | str) -> None:
        async with self._scheduler.database.transaction() as session:
            job = await lock_job(session, pending.job_id)
            row = await session.get(PublicationRow, pending.id)
            if job is None or row is None or row.state != "publishing":
                return
            if isinstance(result, str):
                row.state, row.reason = "failed", result
                add_to_timeline(session, job, f"Publishing as {row.model} failed. {result}")
            else:
                row.state, row.version, row.reason = "published", result.version, "\n".join(result.notices)
                add_to_timeline(session, job, " ".join([f"Published as {result.reference}.", *result.notices]))
