"""The checks. Each takes a trial, and a node or a pair of nodes as they are now."""

import math
import secrets
import shlex
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple

from trainshed._selftest.trial import EarlyVerdictError, Trial, Verdict
from trainshed_proto.jobs import JobState
from trainshed_proto.limits import GIB, MIB
from trainshed_proto.nodes import Node
from trainshed_proto.units import format_size

_CPU_LIMIT = 0.4
_LIMITS = {"memory": 64 * MIB, "disk": 16 * MIB, "processes": 64}
_REASON_CODES = {"memory": "out_of_memory", "disk": "disk_limit", "processes": "process_limit"}
_FROZEN_SECONDS = 3
_CANN = "source /usr/local/Ascend/ascend-toolkit/set_env.sh &>/dev/null || true; "
_FIRST_REPLICA = "${TRAINSHED_WORKER_HOSTS%%,*}", "${TRAINSHED_WORKER_PORTS%%,*}"


def _kind(node: Node) -> str:
    return "gpu" if node.gpu else "npu" if node.npu else "cpu"


def _free_devices(node: Node) -> int:
    return (node.gpu or node.npu) - len({holder.device for holder in node.holders})


def _room(node: Node, replicas: int = 1, memory: int = 256 * MIB, devices: int = 0) -> dict[str, Any]:
    """The resources of each replica: up to a CPU and `memory`, or less if that is not free."""
    free_cpu, free_memory = node.cpu - node.cpu_held, node.memory - node.memory_held
    cpu, share = min(1, math.floor(free_cpu / replicas * 100) / 100), min(memory, free_memory // replicas)
    if devices * replicas > _free_devices(node):
        raise EarlyVerdictError("busy", f"Other jobs hold the {_kind(node).upper()}s of node {node.name}.")
    if cpu < 0.1 or share < memory // 4:
        left = f"{free_cpu:.2f} CPUs and {format_size(free_memory)}"
        raise EarlyVerdictError("busy" if node.jobs else "skipped", f"Node {node.name} has only {left} free.")
    return {"node": node.name, "cpu": cpu, "memory": f"{share // MIB}Mi", **({_kind(node): devices} if devices else {})}


async def _device_kind(trial: Trial, node: Node) -> str:
    """`cpu` if the node's devices are only declared, so that what needs none can still be tested."""
    if (kind := _kind(node)) == "cpu":
        return kind
    verdict = await trial.run(f"python devices.py {kind} 1", _room(node, devices=1))
    return "cpu" if verdict.result == "skipped" else kind


async def _sandbox(trial: Trial, node: Node) -> Verdict:
    return await trial.run("python sandbox.py", _room(node))


async def _cpu_limit(trial: Trial, node: Node) -> Verdict:
    room = _room(node)
    cpu = min(_CPU_LIMIT, room["cpu"])
    return await trial.run(f"python limits.py cpu {cpu}", room | {"cpu": cpu})


async def _limit(resource: str, trial: Trial, node: Node) -> Verdict:
    limit, room = _LIMITS[resource], _room(node)
    if resource == "processes":
        await trial.new_queue(max_processes=limit)
    else:
        room[resource] = f"{limit // MIB}Mi"
    command = f"python limits.py {resource} {limit} {trial.setup.timeout / 10:g}"
    job = await trial.wait(await trial.submit(command, room))
    if job.reason_code == _REASON_CODES[resource]:
        return Verdict("passed", f"It was killed past {room.get(resource) or f'{limit} processes'}.")
    return await trial.verdict(job)


async def _walls(trial: Trial, node: Node, other: Node | None = None) -> Verdict:
    """A job with the node's network serves, so the addresses that are called can be nobody else's."""
    hosts = [other.address] if other else dict.fromkeys(["127.0.0.1", node.address])
    await trial.new_queue(host_network="permitted")
    room = _room(other) if other else _room(node, replicas=2)
    server = await trial.submit(shlex.join(["python", "walls.py", "listen", *hosts]), room, network="host")
    call = shlex.join(["python", "walls.py", "call", *await trial.wait_until_ready(server)])
    verdict = await trial.run(call, _room(node) if other else room, network="private")
    is_serving = (await trial.jobs.get(server.id)).state == JobState.RUNNING
    return verdict if is_serving else await trial.verdict(server)


async def _hidden_devices(trial: Trial, node: Node) -> Verdict:
    if (kind := _kind(node)) == "cpu":
        return Verdict("skipped", "The node has no GPU or NPU.")
    with_one = await trial.run(f"python devices.py {kind} 1", _room(node, devices=1))
    if with_one.result != "passed":
        return with_one
    with_none = await trial.run(f"python devices.py {kind} 0", _room(node))
    return with_none._replace(detail=f"{with_one.detail} {with_none.detail}")


async def _computation(trial: Trial, node: Node) -> Verdict:
    """One replica for each free device, since only then is each sure to get another."""
    if (kind := await _device_kind(trial, node)) == "cpu":
        return Verdict("skipped", "The node has no GPU or NPU with a driver.")
    count, name = _free_devices(node), kind.upper()
    command, room = f"{_CANN * (kind == 'npu')}python computation.py {kind}", _room(node, count, 2 * GIB, devices=1)
    job = await trial.submit(command, room, framework="custom", replicas=count, environment=trial.setup.environment)
    job = await trial.wait(job)
    faults = []
    for replica in job.attempts[-1].replicas if job.attempts else ():
        result, detail, _ = await trial.verdict(job, replica.name)
        if result == "skipped" and "libascendcl" in detail:
            return Verdict("skipped", "The jobs find no CANN. Name an environment that has it.")
        if result != "passed":  # a device on which nothing can be set up is of no use either
            faults.append(f"{name} {(replica.gpus or replica.npus)[0]}: {detail}")
    if faults or job.state != JobState.SUCCEEDED:
        return Verdict("failed", " ".join(faults) or str(job.reason))
    if busy := (node.gpu or node.npu) - count:
        return Verdict("busy", f"{count} of its {name}s computed correctly, and other jobs hold {busy}.")
    return Verdict("passed", f"Every {name} computed correctly ({count}).")


def _gang(rooms: list[dict[str, Any]], replicas: int = 1) -> dict[str, Any]:
    """The keys of a job with a role on each node. The workers have the first ranks."""
    roles = zip(("worker", "peer"), rooms, strict=False)
    return {"framework": "custom", "roles": {name: {"replicas": replicas, "resources": room} for name, room in roles}}


async def _link(trial: Trial, *nodes: Node) -> Verdict:
    command = f"python link.py {' '.join(_FIRST_REPLICA)} $TRAINSHED_RANK"
    return await trial.run(command, {}, **_gang([_room(node) for node in nodes]))


async def _all_reduce(trial: Trial, *nodes: Node) -> Verdict:
    """Over all free devices, or over CPUs where there are not two of one kind. NCCL does not work on MIG instances."""
    kinds = {"cpu" if "mig-" in (node.gpu_type or "") else await _device_kind(trial, node) for node in nodes}
    least = 2 // len(nodes)  # replicas on each node
    kind = kinds.pop() if len(kinds) == 1 and (nodes[0].gpu or nodes[0].npu) >= least else "cpu"
    replicas = least if kind == "cpu" else max(least, min(map(_free_devices, nodes)))
    memory, devices = (2 * GIB, 0) if kind == "cpu" else (8 * GIB, 1)
    gang = _gang([_room(node, replicas, memory, devices) for node in nodes], replicas)
    if any(node.in_cloud and not node.firewall for node in nodes):  # or it would measure the tunnel
        await trial.new_queue(host_network="permitted")
    meeting = "MASTER_ADDR={} MASTER_PORT={} RANK=$TRAINSHED_RANK WORLD_SIZE=$TRAINSHED_REPLICAS"
    command = f"{_CANN * (kind == 'npu')}{meeting.format(*_FIRST_REPLICA)} python all_reduce.py {kind}"
    return await trial.run(command, {}, environment=trial.setup.environment, **gang)


async def _resume(trial: Trial, node: Node) -> Verdict:
    command = f'python checkpoint.py "$TRAINSHED_OUTPUT_DIR" {secrets.token_hex(8)}'
    job = await trial.submit(command, _room(node), resumable=True)
    await trial.wait_until_ready(job)
    await trial.wait(job)
    return await trial.verdict(await trial.jobs.resume(job.id))


async def _suspension(trial: Trial, node: Node) -> Verdict:
    """The job holds all the node's CPUs, so the claimant can find no other to preempt.

    It becomes a borrower by losing its queue's quota, so that nothing is lent that others could borrow.
    """
    if node.jobs:
        return Verdict("busy", "It needs the whole node, which has other jobs.")
    kind = "gpu" if node.gpu and await _device_kind(trial, node) == "gpu" else "cpu"
    room = _room(node, 2, 2 * GIB if kind == "gpu" else 512 * MIB, int(kind == "gpu")) | {"cpu": node.cpu}
    queue, quota = await trial.new_queue(), {"quota": {"cpu": node.cpu}}
    command = f"python suspension.py {kind} {_FROZEN_SECONDS}"
    job = await trial.submit(command, room, preemptible=True, on_preempt="suspend")
    await trial.wait_until_ready(job)
    if (await trial.nodes.get(node.name)).jobs > 1:
        return Verdict("busy", "It needs the whole node, which has other jobs.")
    await trial.queues.update(queue, {"quota": {"cpu": 0}})
    await trial.new_queue(**quota)
    claimant = await trial.submit(f"sleep {_FROZEN_SECONDS + 1}", room | {"memory": "64Mi"})
    job = await trial.wait(job, lambda job: job.state == JobState.SUSPENDED or job.attempts[0].finished_at)
    if not job.attempts[0].finished_at:
        await trial.queues.update(queue, quota)
        await trial.jobs.wait(claimant.id)
        job = await trial.wait(job, lambda job: job.state == JobState.RUNNING or job.attempts[0].finished_at)
    if job.attempts[0].finished_at:
        return Verdict("failed", str(job.attempts[0].reason))
    return await trial.verdict(await trial.jobs.stop(job.id))


class Check(NamedTuple):
    run: Callable[..., Awaitable[Verdict]]
    fix: str
    on_a_node: bool = True
    between_nodes: bool = False


_LIMITS_FIX = "Run `trainshed doctor` on the node, which says what enforces its limits."
CHECKS = {
    "sandbox": Check(_sandbox, "Apply the fix that `trainshed doctor` prints on the node, and drop --no-sandbox."),
    "cpu-limit": Check(_cpu_limit, _LIMITS_FIX),
    "memory-limit": Check(partial(_limit, "memory"), _LIMITS_FIX),
    "disk-limit": Check(partial(_limit, "disk"), "See that the node has `du`, and that its disk is not overloaded."),
    "process-limit": Check(partial(_limit, "processes"), _LIMITS_FIX),
    "walls": Check(
        _walls,
        "Give the node what `trainshed doctor` asks for private networks, and start it with the sandbox and "
        "TRAINSHED_PRIVATE_NETWORKS=true.",
        between_nodes=True,
    ),
    "hidden-devices": Check(
        _hidden_devices, "Run the node with the sandbox, and let its jobs' user open the device files."
    ),
    "computation": Check(
        _computation, "Read `trainshed doctor` and `dmesg` on the node. Reset the device or reinstall its driver."
    ),
    "link": Check(_link, "Open TCP ports 20000 to 28999 between the nodes.", on_a_node=False, between_nodes=True),
    "all-reduce": Check(
        _all_reduce,
        "Use a PyTorch that suits the driver, and open the nodes' ports to each other. For RDMA, install libibverbs "
        "and lift the limit on locked memory.",
        between_nodes=True,
    ),
    "resume": Check(_resume, "See that the node reaches the store, and that the store has room."),
    "suspension": Check(
        _suspension, "For GPUs, install driver 570 or later, and run the node with the machine's own process ids."
    ),
}
