"""Reads who holds what, for the planner: the jobs that run, and those that are suspended."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Row, exists, func, select
from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import aliased

from trainshed_proto.jobs import JobState
from trainshed_proto.launch import Allocation, NodeCapacity, Phase
from trainshed_proto.suspension import Suspension, is_to_suspend
from trainshed_scheduler.planner.amounts import Placement
from trainshed_scheduler.planner.model import Running, Suspended
from trainshed_scheduler.planner.suspension import kept
from trainshed_scheduler.state.tables import AttemptRow, JobRow, NodeRow, ReplicaRow

Columns = Row[*tuple[Any, ...]]

_Live = aliased(ReplicaRow)
# Replicas on one node can open each other's GPUs, so those stay held until the last of them has ended.
_SHARE_GPUS = (func.cardinality(ReplicaRow.gpus) > 0) & (func.cardinality(_Live.gpus) > 0)
_HOLDING = (
    select(
        *(JobRow.id, JobRow.queue, JobRow.owner, JobRow.priority, JobRow.position, JobRow.preemptible, JobRow.sweep),
        *(JobRow.time_used, JobRow.stop_grace),
        *(JobRow.state, JobRow.saved_at, JobRow.spec["resumable"].as_boolean().label("resumable")),
        *(AttemptRow.created_at, AttemptRow.started_at, AttemptRow.max_runtime),
        *(AttemptRow.may_suspend, AttemptRow.suspension_order, AttemptRow.suspension),
        *(AttemptRow.suspended_at, AttemptRow.suspended_seconds),
        *(ReplicaRow.node, NodeRow.device_type, *(getattr(ReplicaRow, name) for name in Allocation.model_fields)),
    )
    .select_from(ReplicaRow)
    .join(AttemptRow)
    .join(JobRow)
    .outerjoin(NodeRow, NodeRow.name == ReplicaRow.node)
    .where(
        exists().where(
            _Live.attempt_id == ReplicaRow.attempt_id,
            _Live.node == ReplicaRow.node,
            _Live.phase < Phase.SAVING,
            (_Live.rank == ReplicaRow.rank) | _SHARE_GPUS,
        )
    )
)


def longest_hold(limit: float | None, time_used: float, stop_grace: float) -> float | None:
    return None if limit is None else max(0, limit - time_used) + stop_grace


async def load_holdings(session: AsyncSession) -> list[list[Columns]]:
    """For each job, its replicas that still hold their resources."""
    by_job: defaultdict[str, list[Columns]] = defaultdict(list)
    for row in await session.execute(_HOLDING):
        by_job[row.id].append(row)
    return list(by_job.values())


def holders(
    holdings: Sequence[Sequence[Columns]], ready: Mapping[str, NodeCapacity], now: float
) -> tuple[list[Running], list[Suspended]]:
    running, suspended = [], []
    for replicas in holdings:
        row, job = replicas[0], _running(replicas, now)
        if not is_to_suspend(row.suspension_order):
            running.append(job)
            continue
        has_let_go = Suspension.model_validate(row.suspension or {}).order == row.suspension_order
        if job.leaving or row.node not in ready:
            running.append(kept(job)._replace(leaving=job.leaving, kept=False) if has_let_go else job)
        else:
            time_limit = None if job.ends_by is None else job.ends_by - now
            suspended.append(Suspended(job._replace(leaving=not has_let_go, ends_by=None), ready[row.node], time_limit))
    return running, suspended


def _running(replicas: Sequence[Columns], now: float) -> Running:
    row = replicas[0]
    placements = [
        Placement(each.node, Allocation.model_validate(each, from_attributes=True), each.device_type or "")
        for each in replicas
    ]
    if row.suspension:
        placements[0].allocation.memory += Suspension.model_validate(row.suspension).moved_memory
    started = (row.started_at or row.created_at).timestamp()
    hold = longest_hold(row.max_runtime, row.time_used, row.stop_grace)
    paused = row.suspended_seconds + (now - row.suspended_at.timestamp() if row.suspended_at else 0)
    return Running(
        row.id,
        row.queue,
        row.owner,
        row.priority,
        row.position,
        placements,
        saved_at=max(started + paused, row.saved_at.timestamp() if row.resumable and row.saved_at else 0),
        ends_by=None if hold is None else started + paused + hold,
        preemptible=row.preemptible,
        sweep=row.sweep,
        leaving=row.state == JobState.STOPPING,
        suspends=row.may_suspend and row.state != JobState.STARTING and not is_to_suspend(row.suspension_order),
    )
