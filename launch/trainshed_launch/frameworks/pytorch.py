"""PyTorch: the `env://` variables for a plain script, and the `PET_*` ones for torchrun."""

import re
from pathlib import PurePosixPath

from trainshed_launch.frameworks.framework import Count, Framework
from trainshed_launch.frameworks.processes import check_a_device_each, devices_of, replicas_in, slots_of, thread_counts
from trainshed_launch.frameworks.programs import source_of
from trainshed_launch.launch_spec import TOOLS, LaunchSpec
from trainshed_proto.errors import BadInputError
from trainshed_proto.launch import Launch
from trainshed_proto.spec import JobSpec

_LAUNCHER = re.compile(r"(?<![\w.=-])(torchrun|torch\.distributed\.(?:run|launch)|accelerate[ -]launch)(?![\w./-])")
_PROCESSES_OPTION = re.compile(r"--nproc[-_]per[-_]node[= ]+([1-9][0-9]{0,3})\b")
# Among torchrun's own options, which come before the script.
_OWN_OPTIONS = re.compile(r"(?:torchrun|torch\.distributed\.run)((?:\s++(?!\S*\.py\s)[^\s;&|]++)++)")


def _arrange(launch: Launch, launch_spec: LaunchSpec, root: PurePosixPath) -> LaunchSpec:
    master, replicas, count = launch.peers[0].endpoint, len(launch.peers), launch.spec.processes_per_replica
    slots = slots_of(launch.me, launch.spec)
    launch_spec = launch_spec.with_variables(
        {
            "MASTER_ADDR": master.address,
            "MASTER_PORT": master.port(),
            "WORLD_SIZE": replicas * count,
            "GROUP_RANK": launch.rank,
            "GROUP_WORLD_SIZE": replicas,
            "NODE_RANK": launch.rank,  # Lightning's name for it
            "PET_MASTER_ADDR": master.address,
            "PET_MASTER_PORT": master.port(),
            "PET_NNODES": replicas,
            "PET_NODE_RANK": launch.rank,
            "PET_NPROC_PER_NODE": slots,
        }
    )
    launch_spec = launch_spec.with_files(
        {
            root / TOOLS / "bin/accelerate": source_of("accelerate.sh"),
            root / TOOLS / "accelerate/options": _accelerate_options(launch, slots),
        }
    )
    if _LAUNCHER.search(launch.command):
        asked = _PROCESSES_OPTION.search(launch.command)
        launch_spec = launch_spec.with_variables(thread_counts(launch, int(asked[1]) if asked else slots))
    if count == 1 and devices_of(launch.me) > 1:
        # The script starts one process for each device itself. Lightning would not do so if LOCAL_RANK were set.
        return launch_spec.with_processes([{"RANK": str(launch.rank)}])
    ranks = [{"RANK": str(launch.rank * count + local), "LOCAL_RANK": str(local)} for local in range(count)]
    return launch_spec.with_variables({"LOCAL_WORLD_SIZE": count}).with_processes(ranks)


def _accelerate_options(launch: Launch, slots: int) -> str:
    master = launch.peers[0].endpoint
    options = [
        f"--num_machines={len(launch.peers)} --machine_rank={launch.rank} --num_processes={len(launch.peers) * slots}",
        f"--main_process_ip={master.address} --main_process_port={master.port()}",
    ]
    # Without devices and without this flag, each replica would train by itself.
    return " ".join(options if devices_of(launch.me) else [*options, "--cpu"])


def _check(spec: JobSpec) -> None:
    if spec.processes_per_replica > 1 and (found := _LAUNCHER.search(spec.command_of("worker"))):
        raise BadInputError.at(
            "processes_per_replica",
            f"`{found[1]}` starts the processes itself. Remove this key, or run the script with plain `python`.",
        )
    options = " ".join(_OWN_OPTIONS.findall(spec.command_of("worker"))).split()
    if replicas_in(spec, "worker") > 1 and "--standalone" in options:
        raise BadInputError.at(
            "command", "With `--standalone` each replica would train by itself. Remove it, and any `--nnodes`."
        )
    check_a_device_each(spec)


PYTORCH = Framework(roles={"worker": Count(1)}, arrange=_arrange, check=_check)
