"""Records the planner's choice for a job as a new attempt."""

from collections import Counter
from collections.abc import Sequence

from pydantic import ValidationError
from sqlalchemy.ext.asyncio import AsyncSession

from trainshed_launch.roles import roles_of
from trainshed_proto.jobs import JobState
from trainshed_proto.queues import QueueSettings
from trainshed_proto.spec import JobSpec
from trainshed_proto.units import counted, parse_duration
from trainshed_scheduler.planner.amounts import Placement, amount, total_of
from trainshed_scheduler.planner.model import Start
from trainshed_scheduler.state.accounts import open_account
from trainshed_scheduler.state.attempts.endings import is_retried_after_lost_node
from trainshed_scheduler.state.checkpoints import note_restored
from trainshed_scheduler.state.events.attempts import emit_attempt
from trainshed_scheduler.state.invalid_jobs import fail_invalid
from trainshed_scheduler.state.networks import network_of
from trainshed_scheduler.state.preemption import why_not_suspendable
from trainshed_scheduler.state.queue_rules import stop_grace, time_limit
from trainshed_scheduler.state.tables import AttemptRow, JobRow, ReplicaRow
from trainshed_scheduler.state.transitions import transition

_NODES_NAMED = 8


async def place(session: AsyncSession, job: JobRow, start: Start, queue: QueueSettings, cluster: str) -> None:
    """The caller holds the job's row lock."""
    try:
        roles = roles_of(JobSpec.model_validate(job.spec))
    except ValidationError as error:
        await fail_invalid(session, job, error)
        return
    names = [(role.name, index) for role in roles for index in range(role.replicas)]
    replicas = [
        ReplicaRow(rank=rank, role=role, index=index, node=placement.node, **placement.allocation.model_dump())
        for rank, ((role, index), placement) in enumerate(zip(names, start.placements, strict=True))
    ]
    limit = time_limit(queue, job.max_runtime, job.on_time_limit, job.time_used)
    job.stop_grace = stop_grace(queue, asked := parse_duration(job.spec["stop_grace"]))
    may_suspend = job.preemptible and job.spec["on_preempt"] == "suspend" and not why_not_suspendable(replicas)
    terms = {"cluster": cluster, "max_runtime": limit, "may_suspend": may_suspend}
    places = [(placement.node, placement.allocation) for placement in start.placements]
    network, remark = await network_of(session, job.spec.get("network"), queue, places)
    job.attempts.append(AttemptRow(number=len(job.attempts) + 1, replicas=replicas, network=network, **terms))
    job.attempts[-1].replaceable = is_retried_after_lost_node(job)
    note_restored(job, job.attempts[-1])
    open_account(session, job, start.placements)
    emit_attempt(session, job, "placed")
    loan = " It borrows other queues' idle quota." if start.borrowed else ""
    cut = f" Its queue cuts its `stop_grace` to {queue.max_stop_grace}." if job.stop_grace < asked else ""
    transition(session, job, JobState.STARTING, _in_words(start.placements) + loan + cut + f" {remark}".rstrip())


def _in_words(placements: Sequence[Placement]) -> str:
    held = total_of(placements)
    total = ", ".join(amount(name, held[name]) for name in ("gpu", "npu", "cpu", "memory", "disk") if held.get(name))
    if len(placements) == 1:
        return f"Placed on node {placements[0].node}, with {total}."
    nodes = Counter(placement.node for placement in placements)
    where = ", ".join(f"{count} on node {name}" for name, count in nodes.items())
    if len(nodes) > _NODES_NAMED:
        where = f"on {counted(len(nodes), 'node')}"
    return f"Placed {counted(len(placements), 'replica')} ({where}), with {total} in all."
