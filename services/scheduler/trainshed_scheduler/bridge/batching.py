"""Makes changes to many jobs in one transaction, which costs little more than a change to one."""

import asyncio
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from sqlalchemy.ext.asyncio import AsyncSession

from trainshed_scheduler.state.queries import lock_jobs
from trainshed_scheduler.state.tables import JobRow
from trainshed_shared.database import Database
from trainshed_shared.loops import resting

T = TypeVar("T")
Change = Callable[[AsyncSession, JobRow | None], T]

_MOST_AT_ONCE = 50


class _Wanted(NamedTuple):
    job_id: str
    change: Change[Any]
    result: asyncio.Future[Any]


class Batcher:
    """Changes gather while the transaction before is made. If one fails, so do all that went with it."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: list[_Wanted] = []
        self._working: asyncio.Task[None] | None = None

    async def make(self, job_id: str, change: Change[T]) -> T:
        """`change` is given the job, locked. Returns once it is committed."""
        result: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting.append(_Wanted(job_id, change, result))
        if not self._working or self._working.done():
            self._working = asyncio.create_task(self._work())
        return await result

    async def _work(self) -> None:
        while batch := self._waiting[:_MOST_AT_ONCE]:
            del self._waiting[: len(batch)]
            async with resting(2):
                await self._commit(batch)

    async def _commit(self, batch: list[_Wanted]) -> None:
        try:
            async with self._database.transaction() as session:
                jobs = await lock_jobs(session, {each.job_id for each in batch})
                results = [each.change(session, jobs.get(each.job_id)) for each in batch]
        except Exception as error:
            for each in batch:
                if not each.result.done():
                    each.result.set_exception(error)
        else:
            for each, result in zip(batch, results, strict=True):
                if not each.result.done():  # its caller may have been cancelled
                    each.result.set_result(result)
