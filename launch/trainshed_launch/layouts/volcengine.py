"""Volcengine's custom training. The command starts its own ranks, from the `MLP_` variables."""

import math
import shlex
from dataclasses import replace
from pathlib import PurePosixPath

from trainshed_launch.frameworks.mpi import as_host_list, as_hostfile, host_slots
from trainshed_launch.launch_spec import LaunchSpec, Mount
from trainshed_launch.layouts.places import OURS, Places, keeping_the_images_code, launch_spec_for
from trainshed_proto.launch import Launch
from trainshed_proto.limits import MIB
from trainshed_proto.spec import channel_variable
from trainshed_proto.storages import overlap


def lay_out(launch: Launch, root: PurePosixPath) -> LaunchSpec:
    spec, code = launch.spec, launch.spec.code_mount or "/root/code"
    taken = [code, *spec.mounts]

    def free(path: str, *, may_hold_them: bool = False) -> PurePosixPath:
        """The code and the storages may be anywhere, so our own folders make way."""
        clashes = PurePosixPath.is_relative_to if may_hold_them else overlap
        return root / (OURS if any(clashes(PurePosixPath(path), each) for each in taken) else "") / path.lstrip("/")

    places = Places(
        code=root / code.lstrip("/"),
        output=free("/output"),
        data={channel: free(f"/data/{channel}") for channel in spec.datasets},
        pretrained=free("/pretrained"),
        home=free("/root", may_hold_them=True),
        cache=free("/cache", may_hold_them=True),
        tmp=free("/tmp", may_hold_them=True),
    )
    launch_spec, logs, topology = launch_spec_for(launch, places), free("/root/logs"), free("/ml_platform/rack_topo")
    mounts = [mount for mount in launch_spec.mounts if mount.volume != "home-cache"]
    mounts += [Mount("home-cache", free("/root/.cache")), Mount("logs", logs)]
    launch_spec = replace(launch_spec, mounts=mounts, collected=["logs"], launches_itself=True)
    launch_spec = launch_spec.with_files(
        {topology: "".join(f"{peer.endpoint.address} {peer.node}\n" for peer in launch.peers)}
    )
    launch_spec = launch_spec.with_variables({"MLP_LOG_PATH": logs, "MLP_RACK_TOPO_FILE": topology})
    launch_spec = launch_spec.with_variables(_task_variables(launch, launch_spec) | _role_variables(launch))
    if spec.framework == "mpi":
        launch_spec = _with_hostfile(launch, launch_spec, free("/root/mpi_hostfile"))
    if spec.code_name and f"{code}/{spec.code_name}" in launch.command:
        # Files from the time when the folder itself was uploaded, whether or not its path ended in a slash.
        launch_spec = launch_spec.with_prelude("[ -e {0} ] || ln -s . {0}".format(shlex.quote(f"./{spec.code_name}")))
    return keeping_the_images_code(launch, launch_spec, root)


def _task_variables(launch: Launch, launch_spec: LaunchSpec) -> dict[str, object]:
    here, environment = launch.me.endpoint, launch.inputs.environment
    return {
        "MLP_TASK_ID": launch.replica.job_id,
        "MLP_TASK_NAME": launch.spec.name or "",
        "MLP_TASK_OWNER": launch.owner,
        "MLP_TASK_IMAGE": (environment and environment.image) or "",
        "MLP_TASK_CMD": launch.command,
        "MLP_TASK_ARGS": shlex.join(launch_spec.arguments),
        "MLP_ROLE": channel_variable(launch.replica.role),
        "MLP_ROLE_INDEX": launch.replica.index,
        "MLP_HOST": here.address,
        "MLP_PRIMARY_HOST": here.address,
        "MLP_IFNAME": here.interface,
        "GLOO_SOCKET_IFNAME": here.interface,
        f"MLP_{channel_variable(launch.replica.role)}_RACK_RANK_INDEX": launch.replica.index,
    }


def _role_variables(launch: Launch) -> dict[str, object]:
    variables: dict[str, object] = {}
    for role in dict.fromkeys(peer.role for peer in launch.peers):
        peers = launch.peers_in(role)
        given, hosts = peers[0].allocation, ",".join(peer.endpoint.address for peer in peers)
        facts = {"NUM": len(peers), "CPU": math.ceil(given.cpu), "MEM": given.memory // MIB, "GPU": len(given.gpus)}
        own: dict[str, object] = {**facts, "ALL_HOSTS": hosts, "ALL_PRIMARY_HOSTS": hosts}
        for peer in peers:
            own |= dict.fromkeys((f"{peer.index}_HOST", f"{peer.index}_PRIMARY_HOST"), peer.endpoint.address)
            own[f"{peer.index}_PORT"] = peer.endpoint.port()
        variables |= {f"MLP_{channel_variable(role)}_{name}": value for name, value in own.items()}
    return variables


def _with_hostfile(launch: Launch, launch_spec: LaunchSpec, path: PurePosixPath) -> LaunchSpec:
    """Write MPI's host file. It lists addresses, as on Volcengine, but names if two replicas share a node."""
    slots, addresses = host_slots(launch, launch_spec), [peer.endpoint.address for peer in launch.peers]
    if len(set(addresses)) == len(addresses):
        slots = dict(zip(addresses, slots.values(), strict=True))
    hosts = ",".join(as_host_list(slots))
    variables = dict.fromkeys(("MLP_MPI_HOSTS", "MLP_MPI_RACK_HOSTS", "ML_PLATFORM_MPI_HOSTS"), hosts)
    launch_spec = launch_spec.with_variables({**variables, "MLP_MPI_NP": sum(slots.values()), "MLP_MPI_HOSTFILE": path})
    return launch_spec.with_files({path: as_hostfile(slots)})
