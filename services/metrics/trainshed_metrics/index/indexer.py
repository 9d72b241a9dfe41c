"""Brings the index up to date with jobs' streams.

Whoever reads a job has it caught up first. So a reply holds all that the job's nodes have seen, and nothing depends
on a message that could be lost, or on this service having been up.
"""

import asyncio
import contextlib
from collections.abc import Iterator, Sequence

from pydantic import ValidationError
from sqlalchemy import delete, select
from sqlalchemy.dialects.postgresql import insert

from trainshed_metrics.context import Metrics
from trainshed_metrics.index.recorder import record
from trainshed_metrics.logs.sources import StoredOrLiveLog, open_stream
from trainshed_metrics.tables import JobRow, is_among
from trainshed_proto.launch import ReplicaId
from trainshed_proto.points import POINTS_STREAM, RECORD, RECORD_BYTES, JobBrief, Record

_JOBS_AT_ONCE = 4


async def catch_up(metrics: Metrics, jobs: Sequence[JobBrief]) -> None:
    async with metrics.database.transaction() as session:
        query = select(JobRow.id, JobRow.finished).where(is_among(JobRow.id, [job.id for job in jobs]))
        finished = {job_id: len(keys) for job_id, keys in await session.execute(query)}
    behind = iter([job for job in jobs if finished.get(job.id, 0) < len(job.replicas)])

    async def work() -> None:
        for job in behind:
            async with metrics.indexing.setdefault(job.id, asyncio.Lock()):
                while not await _read_streams(metrics, job):
                    pass

    await asyncio.gather(*(work() for _ in range(_JOBS_AT_ONCE)))


async def forget(metrics: Metrics, job_ids: Sequence[str]) -> None:
    async with metrics.database.transaction() as session:
        await session.execute(delete(JobRow).where(is_among(JobRow.id, job_ids)))


async def _read_streams(metrics: Metrics, job: JobBrief) -> bool:
    """Index what is new in the job's streams. Returns False if the caller has to begin again."""
    async with metrics.database.transaction() as session:
        await session.execute(insert(JobRow).values(id=job.id, offsets={}, finished=[]).on_conflict_do_nothing())
        if not (row := await session.get(JobRow, job.id)):
            return False
    unfinished = {replica: stored for replica, stored in job.replica_ids().items() if replica.key not in row.finished}
    streams = await asyncio.gather(
        *(open_stream(metrics, replica, POINTS_STREAM, stored=stored) for replica, stored in unfinished.items())
    )
    for stream in sorted(streams, key=lambda stream: stream.replica.attempt):
        offset = row.offsets.get(stream.replica.key, 0)
        while offset < stream.size and (part := await _whole_lines(stream, offset)):
            if _comes_late(stream.replica, job, row):
                await forget(metrics, [job.id])
                return False
            if not await _record_part(metrics, stream.replica, offset, part):
                return False
            offset += len(part)
    if keys := {replica.key for replica, stored in unfinished.items() if stored}:
        return await _mark_finished(metrics, job.id, keys)
    return True


async def _whole_lines(stream: StoredOrLiveLog, offset: int) -> bytes:
    data = await stream.read(offset, min(stream.size, offset + RECORD_BYTES))
    return data[: data.rfind(b"\n") + 1] or (data if len(data) == RECORD_BYTES else b"")


def _comes_late(replica: ReplicaId, job: JobBrief, row: JobRow) -> bool:
    """Whether a later attempt of the replica is indexed already, as when a lost node sends the rest of its stream."""
    later = (
        replica.model_copy(update={"attempt": attempt}) for attempt, *_ in job.replicas if attempt > replica.attempt
    )
    return any(each.key in row.offsets for each in later)


async def _record_part(metrics: Metrics, replica: ReplicaId, offset: int, part: bytes) -> bool:
    records = list(_records_in(part))
    async with metrics.database.transaction() as session:
        row = await session.get(JobRow, replica.job_id, with_for_update=True)
        if not row or row.offsets.get(replica.key, 0) != offset:
            return False
        row.offsets = row.offsets | {replica.key: offset + len(part)}
        await record(session, replica, records)
    return True


async def _mark_finished(metrics: Metrics, job_id: str, keys: set[str]) -> bool:
    async with metrics.database.transaction() as session:
        if row := await session.get(JobRow, job_id, with_for_update=True):
            row.finished = sorted({*row.finished, *keys})
    return row is not None


def _records_in(part: bytes) -> Iterator[Record]:
    for line in part.split(b"\n"):
        with contextlib.suppress(ValidationError):
            yield RECORD.validate_json(line)
