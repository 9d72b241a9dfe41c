"""The pod that a replica shares with its job's others on the node, and those of builds and retained replicas."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from trainshed_launch.frameworks.catalogue import FRAMEWORKS
from trainshed_proto.launch import Endpoint, Launch, Peer
from trainshed_runner.core.host import Host
from trainshed_runner.core.ports import PORTS
from trainshed_shared.pods.pod import Pod, SharedMemory, Tunnel, close_addresses
from trainshed_shared.pods.walls import INTERFACE, Walls, pod_address, proxies_and_mirrors

_SUFFIX = ".pod"


def neighbours(launch: Launch) -> list[Peer]:
    """The job's replicas on this node, this one too."""
    node = launch.me.node
    return [peer for peer in launch.peers if peer.node == node]


def listens_for_tunnel(launch: Launch) -> bool:
    """Whether this replica chooses the port at which the job's other nodes reach its pod."""
    here = neighbours(launch)
    return launch.network == "private" and len(here) < len(launch.peers) and here[0] == launch.me


def private_endpoint(launch: Launch) -> Endpoint:
    """No other job is in its network, so any ports are free."""
    nodes = list(dict.fromkeys(peer.node for peer in launch.peers))
    ports = FRAMEWORKS[launch.spec.framework].ports(launch.spec)
    address, first_port = pod_address(nodes.index(launch.me.node)), PORTS.start + launch.rank * ports
    return Endpoint(address=address, interface=INTERFACE, first_port=first_port if ports else 0)


def shared_pod(folder: Path, launch: Launch, host: Host) -> Pod | None:
    """`folder` is the replica's. The pod's file lies in that of the first on this node."""
    is_private, here = launch.network == "private", neighbours(launch)
    if not (is_private or (len(here) > 1 and host.has_pods)):
        return None
    first = launch.replica.model_copy(update={"role": here[0].role, "index": here[0].index})
    file = (folder if first == launch.replica else folder.with_name(first.key)) / f"job{_SUFFIX}"
    memory = SharedMemory(folder.absolute().parents[1] / "shm", sum(peer.allocation.memory for peer in here))
    tunnels = {peer.endpoint.address: peer.endpoint.tunnel for peer in launch.peers if peer.endpoint.tunnel}
    own = tunnels.pop(launch.me.endpoint.address, None)
    return replace(
        _pod(file, launch, host, launch.me.endpoint.address if is_private else None),
        memory=memory if len(launch.peers) > 1 else None,
        tunnel=Tunnel(launch.gang_secret, own, tunnels) if own else None,
    )


def build_pod(folder: Path, launch: Launch, host: Host) -> Pod | None:
    """Private whatever the job's network is, since other users' jobs will run in what a build leaves."""
    return _pod(folder / f"build{_SUFFIX}", launch, host, pod_address(0)) if host.has_pods else None


def retained_pod(folder: Path, launch: Launch, host: Host) -> Pod | None:
    is_private = launch.network == "private"
    return _pod(folder / f"retained{_SUFFIX}", launch, host, private_endpoint(launch).address) if is_private else None


def pod_variables(launch: Launch, variables: Mapping[str, str], *, shares_memory: bool) -> dict[str, str]:
    """To add to the node's `variables`."""
    added = {}
    if shares_memory:  # NCCL would go by host names, and take its neighbours for other machines
        added["NCCL_HOSTID"] = f"{launch.replica.job_id}.{launch.replica.attempt}.{launch.me.node}"
    if launch.network == "private" and any(name.lower().endswith("_proxy") for name in variables):
        addresses = dict.fromkeys(peer.endpoint.address for peer in launch.peers)
        for name, other in (("no_proxy", "NO_PROXY"), ("NO_PROXY", "no_proxy")):
            if (before := variables.get(name, variables.get(other))) != "*":
                added[name] = ",".join(filter(None, [before, *addresses]))
    return added


def pod_files_in(replicas_folder: Path) -> Iterator[Path]:
    return replicas_folder.glob(f"*/*{_SUFFIX}")


def close_machines(replicas_folder: Path, host: Host, addresses: Iterable[str]) -> None:
    """To the pods that run, and to all later ones."""
    if new := set(addresses) - host.machines:
        host.machines.update(new)
        for file in pod_files_in(replicas_folder):
            close_addresses(file, new)


def openings(launch: Launch, host: Host) -> list[str]:
    """What a job reaches even where the rest is closed."""
    return [*host.gateways, *host.forwarder, *proxies_and_mirrors(host.network_variables), *launch.open_addresses]


def machines(launch: Launch, host: Host) -> list[str]:
    return sorted({*host.machines, *launch.closed_addresses})


def _pod(file: Path, launch: Launch, host: Host, address: str | None) -> Pod:
    """Without an `address` it has the node's network."""
    if not (host.sandbox and host.has_pods):
        raise RuntimeError("It no longer gives jobs a network of their own.")
    return Pod(host.sandbox, file, Walls(machines(launch, host), openings(launch, host), address) if address else None)
