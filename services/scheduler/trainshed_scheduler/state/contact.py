"""Jobs that are out of contact: their node does not answer, and they may still run there."""

from collections.abc import Callable, Collection

from sqlalchemy import select, update
from sqlalchemy.ext.asyncio import AsyncSession

from trainshed_proto.events_pb2 import JobEvent
from trainshed_proto.launch import Phase
from trainshed_scheduler.state.events.attempts import job_fields
from trainshed_scheduler.state.queries import lock_jobs
from trainshed_scheduler.state.schema import WAKE_BRIDGE
from trainshed_scheduler.state.tables import AttemptRow, JobRow, NodeRow, ReplicaRow, outbox
from trainshed_scheduler.state.transitions import add_to_timeline
from trainshed_shared.database import notify

_LIVE = select(AttemptRow.job_id).join(ReplicaRow).where(AttemptRow.finished_at.is_(None))


def has_writable_mount(job: JobRow) -> bool:
    return any(not mount["read_only"] for mount in job.spec["mounts"].values())


def silent_replicas(job: JobRow) -> list[ReplicaRow]:
    """Those that its live attempt waits for."""
    if not job.attempts or job.attempts[-1].finished_at:
        return []
    replicas = job.attempts[-1].replicas
    awaited = [each for each in replicas if each.phase < Phase.DONE] or replicas  # for the copy to `output`
    return [each for each in awaited if each.silence]


def _silence_of(job: JobRow) -> str | None:
    return next((replica.silence for replica in silent_replicas(job)), None)


def why_out_of_contact(job: JobRow) -> str | None:
    if not (silence := _silence_of(job)):
        return None
    if job.reason_code != "stopped":
        return f"{silence} The job may still be running there."
    mend = f"`trainshed job stop --force {job.id}` does not wait, and gives up what is only there."
    return f"{job.reason} {silence} The job is stopped and stored when that node is back. {mend}"


async def record_contact(session: AsyncSession, cluster: str, why_silent: Callable[[str], str | None]) -> None:
    """`why_silent` gives None for a node that answers."""
    rows = await session.execute(
        _LIVE.add_columns(ReplicaRow.node, ReplicaRow.silence).where(AttemptRow.cluster == cluster)
    )
    changed = {job_id for job_id, node, silence in rows if silence != why_silent(node)}
    for job in (await lock_jobs(session, changed)).values():
        if job.attempts[-1].finished_at or job.attempts[-1].cluster != cluster:
            continue
        before = _silence_of(job)
        for replica in job.attempts[-1].replicas:
            replica.silence = why_silent(replica.node)
        if (silence := _silence_of(job)) != before:
            add_to_timeline(session, job, f"It is out of contact. {silence}" if silence else "It is in contact again.")
        if bool(silence) != bool(before):
            event = JobEvent(**job_fields(job), state=job.state, reason=silence)
            outbox.add(session, "job.out_of_contact" if silence else "job.in_contact", job.id, event)


async def record_sweep(session: AsyncSession, nodes: Collection[str]) -> None:
    """These nodes run nothing of an attempt that has ended."""
    ended = (ReplicaRow.attempt_id == AttemptRow.id) & AttemptRow.finished_at.is_not(None)
    silent = ReplicaRow.silence.is_not(None) & ReplicaRow.node.in_(nodes)
    await session.execute(update(ReplicaRow).where(silent, ended).values(silence=None))


def abandon(session: AsyncSession, job: JobRow, nodes: Collection[str], reason: str) -> None:
    """Its live attempt waits for these nodes no longer. The caller holds the job's row lock."""
    if nodes and not (attempt := job.attempts[-1]).finished_at and set(nodes) - set(attempt.abandoned or ()):
        attempt.abandoned = dict.fromkeys(nodes, reason) | (attempt.abandoned or {})
        add_to_timeline(session, job, reason)
        notify(session, WAKE_BRIDGE)


async def abandon_node(session: AsyncSession, node: str, reason: str) -> None:
    job_ids = set(await session.scalars(_LIVE.where(ReplicaRow.node == node)))
    for job in (await lock_jobs(session, job_ids)).values():
        abandon(session, job, [node], reason)


async def node_that_may_write(session: AsyncSession, job: JobRow) -> str | None:
    """One on which an abandoned attempt of this job may still be writing to a mount."""
    nodes = [each.node for attempt in job.attempts if attempt.abandoned for each in attempt.replicas if each.silence]
    if not nodes or not has_writable_mount(job):
        return None
    return await session.scalar(select(NodeRow.name).where(NodeRow.name.in_(nodes)).limit(1))
