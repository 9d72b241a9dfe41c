"""A job's private network beside its node's."""

import socket
import statistics
import subprocess
import threading
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.results import Result, seconds
from benchmarks.stacks import printed_by, running_stack, script_job
from trainshed import Client
from trainshed_deploy.programs.sandbox_trial import require_sandbox
from trainshed_proto.limits import GIB, MIB
from trainshed_shared.pods.pod import Pod, membership_of
from trainshed_shared.pods.walls import Walls, own_addresses
from trainshed_shared.sandbox import Sandbox

STARTS, TURNS, DOWNLOAD_BYTES, TENSOR_BYTES = 100, 5, 4 * GIB, 100 * MIB
PEER = "the node's network"

DOWNLOAD = """
import socket, time
began, size, buffer = time.perf_counter(), 0, bytearray(2**20)
with socket.create_connection({address}) as connection:
    while count := connection.recv_into(buffer):
        size += count
print(size / 1e6 / (time.perf_counter() - began))
"""
ALL_REDUCE = """
import time, torch, torch.distributed as dist
dist.init_process_group("gloo")
dist.all_reduce(tensor := torch.ones({size} // 4))
began = time.perf_counter()
for _ in range(10):
    dist.all_reduce(tensor)
print((time.perf_counter() - began) / 10)
dist.destroy_process_group()
"""


def measure(folder: Path) -> Iterator[Result]:
    yield _start(folder)
    # A server at the machine's own address is reached as one outside would be, and one on loopback by a shorter way.
    with (
        socket.create_server(((own_addresses() or ["127.0.0.1"])[0], 0)) as server,
        running_stack(folder, "--node", "name=a,cpu=2,memory=4Gi", "--node", "name=b,cpu=2,memory=4Gi") as stack,
        stack.client() as client,
    ):
        threading.Thread(target=_serve, args=[server], daemon=True).start()
        address = server.getsockname()
        client.queues.update("default", {"host_network": "permitted", "open_addresses": ["{}:{}".format(*address)]})
        ours, theirs = _by_turns(client, script_job(DOWNLOAD.format(address=address)))
        yield Result("A download in a private network", ours, "MB/s", PEER, theirs)
        gang = {"framework": "pytorch", "replicas": 2, "resources": {"cpu": 2}}
        ours, theirs = _by_turns(client, script_job(ALL_REDUCE.format(size=TENSOR_BYTES), **gang))
        yield Result(
            f"A gloo all-reduce of {TENSOR_BYTES // MIB} MiB between private networks", ours, "s", PEER, theirs
        )


def _start(folder: Path) -> Result:
    sandbox = require_sandbox([])
    pods = (Pod(sandbox, folder / f"{number}.pod", Walls()) for number in range(STARTS))
    added = [seconds(partial(_run_true, sandbox, pod)) - seconds(partial(_run_true, sandbox, None)) for pod in pods]
    return Result("Time that a private network adds to a start", 1000 * statistics.median(added), "ms", at_most=50)


def _run_true(sandbox: Sandbox, pod: Pod | None) -> None:
    with membership_of(pod) as membership, sandbox.command("true", binds=[]) as (argv, descriptors):
        subprocess.run([*membership.entry, *argv], pass_fds=descriptors, env={}, check=True)


def _serve(server: socket.socket) -> None:
    block = bytes(MIB)
    for _ in range(2 * TURNS):
        with server.accept()[0] as connection:
            for _ in range(DOWNLOAD_BYTES // MIB):
                connection.sendall(block)


def _by_turns(client: Client, job: Mapping[str, Any]) -> tuple[float, float]:
    """The medians of what it prints last, in a private network and in the node's."""
    networks = ("private", "host")
    turns = [[float(printed_by(client, {**job, "network": each})[-1]) for each in networks] for _ in range(TURNS)]
    ours, theirs = map(statistics.median, zip(*turns, strict=True))
    return ours, theirs
