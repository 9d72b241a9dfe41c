"""BytePS: MXNet's roles and variables, and those that `bpslaunch` reads besides."""

from dataclasses import replace
from pathlib import PurePosixPath

from trainshed_launch.frameworks.mxnet import MXNET
from trainshed_launch.frameworks.processes import check_one_process, slots_of, thread_counts
from trainshed_launch.launch_spec import LaunchSpec
from trainshed_proto.launch import Launch


def _arrange(launch: Launch, launch_spec: LaunchSpec, root: PurePosixPath) -> LaunchSpec:
    launch_spec = MXNET.arrange(launch, launch_spec, root)
    if len(launch.peers_in("worker")) == 1:  # it would ignore the servers, which would wait for it
        launch_spec = launch_spec.with_variables({"BYTEPS_FORCE_DISTRIBUTED": 1})
    if launch.replica.role != "worker":
        return launch_spec
    # bpslaunch starts a process for each entry.
    slots = slots_of(launch.me, launch.spec)
    devices = ",".join(map(str, range(slots)))
    return launch_spec.with_variables({"NVIDIA_VISIBLE_DEVICES": devices, **thread_counts(launch, slots)})


BYTEPS = replace(
    MXNET, arrange=_arrange, check=lambda spec: check_one_process(spec, "`bpslaunch` starts a process for each GPU.")
)
