"""Saving a large checkpoint while training goes on, and restoring it, beside the `minio` client on the same store."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import samples
from benchmarks.catalogue import SCALE
from benchmarks.results import Result, seconds
from benchmarks.stacks import PLAIN_BUCKET, plain_store_client, running_stack, script_job
from tests.harness import Stack, eventually
from trainshed import Client, Job
from trainshed_proto.limits import MIB

GIGABYTES = 4 * SCALE
PEER = "The minio client"
_NODES = ("--node", "name=a,cpu=2,memory=16Gi", "--node", "name=b,cpu=2,memory=16Gi")
_RESOURCES = {"cpu": 2, "memory": "16Gi"}
# Each line tells the time and how many steps are done. Each attempt runs until it is stopped.
_STEPS = """
import os, time

def train(label, until=float("inf")):
    steps = 0
    while (now := time.time()) < until:
        print(label, now, steps, flush=True)
        while time.time() < now + 0.1:
            steps += bool(sum(range(10_000)))
"""
_TRAINING = f"""{_STEPS}
def save(blocks):
    block = os.urandom(10**7)
    with open("/output/last.pt", "wb") as file:
        file.writelines(block for _ in range(blocks))
        os.fsync(file)

if os.path.exists("/output/last.pt"):
    train(f"restored-{{os.path.getsize('/output/last.pt')}}")
save(1)  # a first checkpoint waits some seconds for more files, and later ones do not
train("before", time.time() + 8)
save({round(GIGABYTES * 100)})
train("saving")
"""


def measure(folder: Path) -> Iterator[Result]:
    work = f"A {GIGABYTES:g} GB checkpoint"
    with running_stack(folder, *_NODES) as stack, stack.client() as client:
        up, peers_pace, down = _peers_times(stack, client, folder / "weights.bin")
        job = client.jobs.submit(script_job(_TRAINING, resumable=True, resources=_RESOURCES))
        eventually(lambda: _lines(client, job, "saving"), 600)
        while len(list(client.jobs.checkpoints(job.id))) < 2:
            time.sleep(0.25)
        saved_at, before = time.time(), _lines(client, job, "before")
        saving = [line for line in _lines(client, job, "saving") if line[0] <= saved_at]
        yield Result(f"{work}: saving", saved_at - saving[0][0], "s", PEER, up, at_most=1)
        yield Result(f"{work}: a training step meanwhile", _pace(saving), "µs", "Before", _pace(before), at_most=1.02)
        yield Result(f"{work}: a training step meanwhile", _pace(saving), "µs", PEER, peers_pace)
        client.nodes.cordon(client.jobs.get(job.id).attempts[0].replicas[0].node)
        for where, target in (("another", 1), ("the same", 0.1)):
            client.jobs.wait(client.jobs.stop(job.id).id)
            yield Result(f"{work}: restoring on {where} node", _resume(client, job), "s", PEER, down, at_most=target)


def _peers_times(stack: Stack, client: Client, file: Path) -> tuple[float, float, float]:
    """To upload, for a training step meanwhile, and to download."""
    store = plain_store_client(stack)
    samples.large_file(file, GIGABYTES)
    training = client.jobs.submit(script_job(f"{_STEPS}train('peer')", resources=_RESOURCES))
    eventually(lambda: _lines(client, training, "peer"))
    up = seconds(lambda: store.fput_object(PLAIN_BUCKET, "file", str(file), part_size=16 * MIB))
    client.jobs.wait(client.jobs.stop(training.id).id)
    os.sync()
    # The first file stays, as ours does on its node. A virtual machine fills just-freed memory ten times as fast.
    down = seconds(lambda: store.fget_object(PLAIN_BUCKET, "file", str(file.with_name("restored"))))
    store.remove_object(PLAIN_BUCKET, "file")
    for each in (file, file.with_name("restored")):
        each.unlink()
    os.sync()
    return up, _pace(_lines(client, training, "peer")), down


def _resume(client: Client, job: Job) -> float:
    """Until the script's first instruction."""
    os.sync()
    began, label = time.time(), f"restored-{round(GIGABYTES * 100) * 10**7}"
    client.jobs.resume(job.id)
    return eventually(lambda: [at for at, _ in _lines(client, job, label) if at > began], 600)[0] - began


def _lines(client: Client, job: Job, label: str) -> list[tuple[float, int]]:
    lines = (line.text.split() for line in client.logs.read(job.id))
    return [(float(words[1]), int(words[2])) for words in lines if words[:1] == [label]]


def _pace(lines: list[tuple[float, int]]) -> float:
    return 1e6 * (lines[-1][0] - lines[0][0]) / (lines[-1][1] - lines[0][1])
