"""`attempt.*`"""

from typing import Any

from sqlalchemy.ext.asyncio import AsyncSession

from trainshed_proto.events_pb2 import AttemptEvent
from trainshed_scheduler.state.tables import JobRow, outbox


def job_fields(job: JobRow) -> dict[str, Any]:
    """What every event about a job begins with."""
    names = ("id", "name", "owner", "project", "queue")
    return {name: getattr(job, name) for name in names} | {"attempt": len(job.attempts)}


def emit_attempt(session: AsyncSession, job: JobRow, verb: str) -> None:
    """Of the job's last attempt."""
    attempt = job.attempts[-1]
    event = AttemptEvent(
        **job_fields(job),
        nodes=list(dict.fromkeys(replica.node for replica in attempt.replicas)),
        reason=attempt.reason,
        reason_code=attempt.reason_code,
        exit_code=attempt.exit_code,
    )
    outbox.add(session, f"attempt.{verb}", job.id, event)


def emit_attempts_end(session: AsyncSession, job: JobRow) -> None:
    verbs = {None: "succeeded", "stopped": "stopped", "preempted": "preempted"}
    emit_attempt(session, job, verbs.get(job.attempts[-1].reason_code, "failed"))
