"""What a job would come to, and how long it would wait, without queueing it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from trainshed_launch.compose import compose
from trainshed_launch.frameworks.catalogue import FRAMEWORKS
from trainshed_launch.roles import roles_of
from trainshed_launch.shell import as_typed
from trainshed_proto.inputs import JobInputs
from trainshed_proto.launch import Allocation, Endpoint, Launch, NodeCapacity, Peer, ReplicaId
from trainshed_proto.masks import SECRET_MASK
from trainshed_proto.queues import DryRun
from trainshed_proto.spec import JobSpec
from trainshed_scheduler.api.context import Scheduler
from trainshed_scheduler.api.jobs import pins
from trainshed_scheduler.api.jobs.dependencies import explain_hold
from trainshed_scheduler.api.jobs.submission import Submission, prepare
from trainshed_scheduler.api.jobs.views import job_file
from trainshed_scheduler.api.queues.waiting_line import explain_wait
from trainshed_scheduler.planner.allocator import Allocator
from trainshed_scheduler.planner.amounts import Placement
from trainshed_scheduler.planner.options import options_for
from trainshed_scheduler.planner.packing import pack
from trainshed_scheduler.planner.request import Gang, Request
from trainshed_scheduler.state.networks import network_of
from trainshed_scheduler.state.snapshots import load_situation, waiting_from
from trainshed_scheduler.state.tables import QueueRow

_LAST_IN_LINE = 2**63
_EXAMPLE_PORT = 20000


async def dry_run(scheduler: Scheduler, submission: Submission) -> DryRun:
    prepared = await prepare(scheduler, submission)
    await pins.release(scheduler.registry, prepared.pinned_ids)
    [job] = prepared.jobs
    async with scheduler.database.transaction() as session:
        snapshot = (await load_situation(session, to_explain=True)).snapshot
        queue = await session.get_one(QueueRow, job.queue)
    job.position = _LAST_IN_LINE
    waiting = waiting_from(job, queue.settings)
    with_it = replace(snapshot, waiting=[*snapshot.waiting, waiting])
    masked = dict.fromkeys(scheduler.vault.open(job.secrets), SECRET_MASK)
    spec = JobSpec.model_validate(job.spec).model_copy(update={"secret_env": masked})
    peers = _peers(spec, waiting.gang, snapshot.nodes)
    async with scheduler.database.transaction() as session:
        network, remark = await network_of(
            session, spec.network, queue.settings, [(each.node, each.allocation) for each in peers]
        )
        hold = await explain_hold(session, submission.caller, job.awaits) if job.awaits else None
    decides, roles = FRAMEWORKS[spec.framework].decides, {peer.role for peer in peers}
    shown = next(peer for peer in peers if decides(peer.role, peer.index, roles))  # and not, say, a parameter server
    launch = Launch(
        replica=ReplicaId(job_id=job.id, attempt=1, role=shown.role),
        owner=job.owner,
        spec=spec,
        inputs=JobInputs.model_validate(job.inputs),
        allocation=shown.allocation,
        peers=peers,
    )
    launch_spec = compose(launch, PurePosixPath("/"))
    return DryRun(
        spec=job_file(job, scheduler.vault),
        notices=[*launch.inputs.notices, *filter(None, [remark])],
        replica=shown.name,
        replicas=len(peers),
        command=as_typed(launch_spec),
        variables=dict(launch_spec.variables),
        mounts={str(mount.target): "read-only" if mount.read_only else "writable" for mount in launch_spec.mounts},
        network=network,
        explanation=hold or await explain_wait(scheduler, submission.caller, with_it, job.id),
    )


def _peers(spec: JobSpec, gang: Gang, nodes: Sequence[NodeCapacity]) -> list[Peer]:
    """Example peers for the job, placed as if the nodes were empty. Their addresses and ports are made up."""
    allocator = Allocator(nodes, (), [gang])
    if options := options_for(gang, allocator.index):
        placements = allocator.take(options[0].gang, pack(options[0].gang, allocator.index.emptied))
    else:
        placements = [_on_no_node(request) for request, replicas in gang.roles for _ in range(replicas)]
    names = [(role.name, index) for role in roles_of(spec) for index in range(role.replicas)]
    ports = FRAMEWORKS[spec.framework].ports(spec)
    return [
        Peer(
            role=role,
            index=index,
            node=node,
            allocation=allocation,
            endpoint=Endpoint(first_port=_EXAMPLE_PORT + rank * ports),
        )
        for rank, ((role, index), (node, allocation, _)) in enumerate(zip(names, placements, strict=True))
    ]


def _on_no_node(request: Request) -> Placement:
    devices = {f"{request.device}s": list(range(math.ceil(request.devices)))}
    return Placement(
        "none", Allocation.model_validate({"cpu": request.cpu or 1, "memory": request.memory or 0, **devices})
    )
