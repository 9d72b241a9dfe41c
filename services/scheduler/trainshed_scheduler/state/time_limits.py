"""Jobs with `on_time_limit: requeue`, whose queue's time limit ends only an attempt."""

from collections.abc import Sequence

from sqlalchemy import func

from trainshed_proto.checkpoints import RestorePoint
from trainshed_proto.launch import Report
from trainshed_scheduler.state.tables import JobRow


def total_limit(job: JobRow) -> float | None:
    """What bounds the time of all its attempts together."""
    return job.max_runtime if job.on_time_limit == "requeue" else job.attempts[-1].max_runtime


def reached_only_its_queues_limit(job: JobRow, code: str | None) -> bool:
    return code == "time_limit" and job.attempts[-1].max_runtime != total_limit(job)


def may_have_progressed(job: JobRow, reports: Sequence[Report]) -> bool:
    """Whether another attempt could get further than the one that has ended. Else the job would never end."""
    if job.max_runtime and not all(mount["read_only"] for mount in job.spec["mounts"].values()):
        return True  # its checkpoints may lie where we do not look, and its own limit ends it
    if not job.checkpoint:
        return False
    point, restored = RestorePoint.model_validate(job.checkpoint), job.attempts[-1].restored or {}
    if point.number:
        return point.number != restored.get("number")
    # Other files are written once: a script's arguments at its start, or its state when it is told to stop.
    times = [moment.timestamp() for report in reports for moment in (report.started_at, report.ended_at) if moment]
    return bool(times) and (point.written_at or 0) > (min(times) + max(times)) / 2


def send_to_the_back(job: JobRow) -> None:
    """A queue's limit is there to give others a turn, and the planner may have promised them this room."""
    job.later_position = func.nextval(func.pg_get_serial_sequence(JobRow.__tablename__, "position"))
