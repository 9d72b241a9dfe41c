"""Reading and locking rows, whoever asks. api/jobs/queries.py limits its queries to what a caller may see."""

from collections.abc import Collection

from sqlalchemy import ARRAY, Text, any_, bindparam, select
from sqlalchemy.ext.asyncio import AsyncSession

from trainshed_scheduler.state.tables import JobRow, NodeRow, QueueRow

NAMED = JobRow.id == any_(bindparam("ids", type_=ARRAY(Text)))
_LOCK = select(JobRow.id).where(NAMED).order_by(JobRow.id).with_for_update(key_share=True)
_READ = select(JobRow).where(NAMED).execution_options(populate_existing=True)


async def lock_job(session: AsyncSession, job_id: str) -> JobRow | None:
    return (await lock_jobs(session, [job_id])).get(job_id)


async def lock_jobs(session: AsyncSession, job_ids: Collection[str]) -> dict[str, JobRow]:
    if not job_ids:
        return {}
    # Locked first and read after: a join that waited for the lock would bring attempts from before the wait.
    await session.execute(_LOCK, {"ids": list(job_ids)})
    return await read_jobs(session, job_ids)


async def read_jobs(session: AsyncSession, job_ids: Collection[str]) -> dict[str, JobRow]:
    return {job.id: job for job in (await session.scalars(_READ, {"ids": list(job_ids)})).unique()}


async def audience_of(session: AsyncSession, job: JobRow) -> list[str] | None:
    """The same rule as `visible_jobs`, from the job's side. None is everyone, and administrators are left out."""
    members = (await session.get_one(QueueRow, job.queue)).users if job.visibility == "queue" else []
    return None if job.visibility == "everyone" or members is None else [job.owner, *job.viewers, *members]


def membership_of(node: NodeRow) -> str | None:
    """Tells a joined node from an earlier one of its name. It fits in a Ray label."""
    return node.key_fingerprint and node.key_fingerprint[:32]
