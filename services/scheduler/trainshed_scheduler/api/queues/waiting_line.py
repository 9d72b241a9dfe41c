"""Routes about a job's place in the line: why it waits, and moving it up."""

from fastapi import APIRouter
from sqlalchemy.ext.asyncio import AsyncSession

from trainshed_proto.errors import ConflictError
from trainshed_proto.fields import Name
from trainshed_proto.jobs import Job, JobState
from trainshed_proto.queues import Explanation, NewPriority
from trainshed_scheduler.api.context import Context, Scheduler
from trainshed_scheduler.api.jobs.queries import find_job
from trainshed_scheduler.api.jobs.views import show_job
from trainshed_scheduler.api.queues.explaining import explain_wait
from trainshed_scheduler.api.queues.queries import must_administer
from trainshed_scheduler.state.queries import lock_job
from trainshed_scheduler.state.schema import WAKE_LEADER
from trainshed_scheduler.state.snapshots import load_situation
from trainshed_scheduler.state.tables import JobRow, QueueRow
from trainshed_scheduler.state.transitions import add_to_timeline
from trainshed_shared.database import notify
from trainshed_shared.identity import Caller
from trainshed_shared.web.service import API, SignedCaller

router = APIRouter(prefix=f"{API}/jobs/{{job_id}}", tags=["queues"])


@router.get("/why")
async def explain_job(job_id: Name, scheduler: Context, caller: SignedCaller) -> Explanation:
    async with scheduler.database.transaction() as session:
        job = await find_job(session, caller, job_id)
        situation = await load_situation(session) if job.state == JobState.QUEUED else None
    if situation and job_id in situation.shown_reasons:
        return await explain_wait(scheduler, caller, situation.snapshot, job_id)
    state = "has just left the queue" if situation else f"{'has' if job.finished_at else 'is'} {job.state}"
    return Explanation(reason=f"The job {state}. {'' if situation else job.reason or ''}".rstrip())


@router.put("/priority")
async def set_job_priority(job_id: Name, new: NewPriority, scheduler: Context, caller: SignedCaller) -> Job:
    """For the queue's administrators, on a job that waits."""
    async with scheduler.database.transaction() as session:
        job = await _job_to_reorder(session, caller, job_id, f"set its priority to {new.priority}")
        job.priority = new.priority
    return show_job(job, scheduler.vault)


@router.put("/reservation")
async def reserve_for_job(job_id: Name, scheduler: Context, caller: SignedCaller) -> Job:
    """For the queue's administrators: until the job starts, others start only if they cannot delay it."""
    return await _set_reserved(scheduler, caller, job_id, reserved=True)


@router.delete("/reservation")
async def cancel_job_reservation(job_id: Name, scheduler: Context, caller: SignedCaller) -> Job:
    return await _set_reserved(scheduler, caller, job_id, reserved=False)


async def _set_reserved(scheduler: Scheduler, caller: Caller, job_id: str, *, reserved: bool) -> Job:
    async with scheduler.database.transaction() as session:
        change = "gave it a reservation" if reserved else "cancelled its reservation"
        job = await _job_to_reorder(session, caller, job_id, change)
        job.reserved = reserved
    return show_job(job, scheduler.vault)


async def _job_to_reorder(session: AsyncSession, caller: Caller, job_id: str, change: str) -> JobRow:
    await lock_job(session, job_id)
    job = await find_job(session, caller, job_id)
    must_administer(caller, await session.get_one(QueueRow, job.queue), "reorder its jobs")
    if job.state != JobState.QUEUED:
        raise ConflictError(f"Job {job.id} is {job.state}. Only a job that waits can be reordered.")
    add_to_timeline(session, job, f"{caller.name} {change}.")
    notify(session, WAKE_LEADER)
    return job
