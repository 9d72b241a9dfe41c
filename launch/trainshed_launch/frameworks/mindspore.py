"""MindSpore: its dynamic cluster where the job has a scheduler, and else a rank table of NPUs."""

from pathlib import PurePosixPath

from trainshed_launch.frameworks.ascend import once_per_card
from trainshed_launch.frameworks.framework import Count, Framework
from trainshed_launch.frameworks.processes import (
    check_a_device_each,
    replicas_in,
    slots_of,
    thread_counts,
    worker_resources,
)
from trainshed_launch.launch_spec import TOOLS, LaunchSpec
from trainshed_proto.errors import BadInputError
from trainshed_proto.launch import Launch
from trainshed_proto.spec import JobSpec


def _arrange(launch: Launch, launch_spec: LaunchSpec, root: PurePosixPath) -> LaunchSpec:
    if launch.peers_in("scheduler"):
        return _dynamic_cluster(launch, launch_spec)
    if "RANK_TABLE_FILE" in launch_spec.variables:  # the layout has done this, as its platform does
        return launch_spec
    return once_per_card(launch, launch_spec, root / TOOLS / "rank_table.json")


def _dynamic_cluster(launch: Launch, launch_spec: LaunchSpec) -> LaunchSpec:
    scheduler, workers = launch.peers_in("scheduler")[0].endpoint, launch.peers_in("worker")
    slots = slots_of(workers[0], launch.spec)
    launch_spec = launch_spec.with_variables(
        {"MS_SCHED_HOST": scheduler.address, "MS_SCHED_PORT": scheduler.port(), "MS_WORKER_NUM": len(workers) * slots}
    )
    if launch.replica.role == "scheduler":
        return launch_spec.with_variables(thread_counts(launch, 1)).with_processes([{"MS_ROLE": "MS_SCHED"}])
    launch_spec = launch_spec.with_variables(
        {"MS_ROLE": "MS_WORKER", "MS_WORKER_IP": launch.me.endpoint.address, "RANK_SIZE": len(workers) * slots}
    )
    ranks = enumerate(range(launch.replica.index * slots, (launch.replica.index + 1) * slots))
    return launch_spec.with_processes(
        [{"MS_NODE_ID": str(rank), "RANK_ID": str(rank), "DEVICE_ID": str(local)} for local, rank in ranks]
    )


def _check(spec: JobSpec) -> None:
    check_a_device_each(spec)
    if replicas_in(spec, "scheduler"):
        return
    if not (cards := worker_resources(spec).npu):
        roles = f"{{scheduler: {{replicas: 1}}, worker: {{replicas: {replicas_in(spec, 'worker')}}}}}"
        raise BadInputError.at("roles", f"Without NPUs, MindSpore needs a scheduler. Write roles: {roles}.")
    if spec.processes_per_replica not in (1, cards):
        raise BadInputError.at("processes_per_replica", "A rank table has a process for each NPU. Remove this key.")


MINDSPORE = Framework(
    roles={"scheduler": Count(0, 1), "worker": Count(1)},
    arrange=_arrange,
    decides=lambda role, index, roles: role == "worker",
    check=_check,
)
