"""Asks the planner why a job waits, and tells the caller as much as they may see."""

import asyncio
from datetime import UTC, datetime

from trainshed_proto.queues import Explanation
from trainshed_scheduler.api.context import Scheduler
from trainshed_scheduler.api.jobs.queries import visible_jobs
from trainshed_scheduler.planner.explanation import explain
from trainshed_scheduler.planner.model import Snapshot
from trainshed_scheduler.state.tables import JobRow
from trainshed_shared.database import now
from trainshed_shared.identity import Caller

_JOBS_NAMED = 20
_FAR_FUTURE = datetime(9000, 1, 1, tzinfo=UTC).timestamp()


async def explain_wait(scheduler: Scheduler, caller: Caller, snapshot: Snapshot, job_id: str) -> Explanation:
    found = await asyncio.to_thread(explain, snapshot, now().timestamp(), job_id)
    in_the_way = found.waits_for[:_JOBS_NAMED]
    async with scheduler.database.transaction() as session:
        visible = set(
            await session.scalars(visible_jobs(caller).with_only_columns(JobRow.id).where(JobRow.id.in_(in_the_way)))
        )
    start = found.estimated_start
    return Explanation(
        reason=found.reason,
        position=found.position,
        waits_for=[other for other in in_the_way if other in visible],
        waits_for_hidden=len(found.waits_for) - len(visible),
        estimated_start=None if start is None else datetime.fromtimestamp(min(start, _FAR_FUTURE), UTC),
        why_no_estimate=found.why_no_estimate,
    )
