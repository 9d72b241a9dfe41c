"""Any roles. The replicas find each other by the variables that every distributed job gets."""

from pathlib import PurePosixPath

from trainshed_launch.frameworks.framework import Framework
from trainshed_launch.launch_spec import LaunchSpec
from trainshed_proto.launch import Launch


def _arrange(launch: Launch, launch_spec: LaunchSpec, root: PurePosixPath) -> LaunchSpec:
    count = launch.spec.processes_per_replica
    return launch_spec.with_processes([{"TRAINSHED_LOCAL_RANK": str(rank)} for rank in range(count)])


CUSTOM = Framework(roles=None, arrange=_arrange)
