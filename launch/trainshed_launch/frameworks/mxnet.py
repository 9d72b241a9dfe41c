"""MXNet's parameter servers. Every role runs the script: on a scheduler or a server, `import mxnet` serves."""

from pathlib import PurePosixPath

from trainshed_launch.frameworks.framework import Count, Framework
from trainshed_launch.frameworks.processes import thread_counts
from trainshed_launch.launch_spec import LaunchSpec
from trainshed_proto.launch import Launch


def _arrange(launch: Launch, launch_spec: LaunchSpec, root: PurePosixPath) -> LaunchSpec:
    scheduler, count = launch.peers_in("scheduler")[0].endpoint, launch.spec.processes_per_replica
    launch_spec = launch_spec.with_variables(
        {
            "DMLC_ROLE": launch.replica.role,
            "DMLC_PS_ROOT_URI": scheduler.address,
            "DMLC_PS_ROOT_PORT": scheduler.port(),
            "DMLC_NUM_SERVER": len(launch.peers_in("server")),
            "DMLC_NUM_WORKER": len(launch.peers_in("worker")) * count,
            "DMLC_NODE_HOST": launch.me.endpoint.address,
            "DMLC_INTERFACE": launch.me.endpoint.interface,
        }
    )
    if launch.replica.role != "worker":
        return launch_spec.with_variables(thread_counts(launch, 1))
    first = launch.replica.index * count
    return launch_spec.with_processes(
        [{"DMLC_WORKER_ID": str(first + local), "TRAINSHED_LOCAL_RANK": str(local)} for local in range(count)]
    )


MXNET = Framework(
    roles={"scheduler": Count(1, 1), "server": Count(1), "worker": Count(1)},
    arrange=_arrange,
    decides=lambda role, index, roles: role == "worker",
)
