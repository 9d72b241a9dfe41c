"""The account of what jobs held, and when. A job has one entry for each stretch in which it was not suspended."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import func, update
from sqlalchemy.ext.asyncio import AsyncSession

from trainshed_scheduler.planner.amounts import Amounts, Placement, summed, total_of
from trainshed_scheduler.state.tables import JobRow, UsageRow
from trainshed_shared.database import now


def open_account(session: AsyncSession, job: JobRow, placements: Sequence[Placement]) -> None:
    held = summed((_held(placement), 1) for placement in placements)
    payer = {"queue": job.queue, "project": job.project, "owner": job.owner}
    session.add(UsageRow(job_id=job.id, attempt=len(job.attempts), **payer, held=held, started_at=now()))


async def close_account(session: AsyncSession, job: JobRow, at: datetime | None = None) -> None:
    ended_at = func.greatest(UsageRow.started_at, at or now())
    await session.execute(update(UsageRow).filter_by(job_id=job.id, ended_at=None).values(ended_at=ended_at))


def _held(placement: Placement) -> Amounts:
    """A device counts under its whole type alone, so that the types add up."""
    types = ("", placement.device_type)
    return {name: quantity for name, quantity in total_of([placement]).items() if name.partition(".")[2] in types}
