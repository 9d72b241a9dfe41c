"""Jobs run while the stack's processes are killed at random and a node's disk fills.

`make test` runs a short form. `make test-faults` runs 200 jobs, and FAULT_SEED chooses another order.
"""

import contextlib
import os
import random
import socket
import subprocess
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import psutil
import pytest

import trainshed
from tests.harness import eventually, processes_with
from tests.reservations import reservations_of

JOBS, SEED = int(os.environ.get("FAULT_JOBS", 24)), int(os.environ.get("FAULT_SEED", 1))
NODES, CPUS, LINES = "abc", 2, 20
VICTIMS = ["gateway", "scheduler", "registry", "metrics", "viz", "leader", "bridge", "postgres", "nats", "minio"]
VICTIMS += ["ray-head", "a busy node", "a busy node"]
JOBS_PER_ROUND, VICTIMS_AT_ONCE = 24, 4
PATIENCE = 300

# All the nodes share this machine's abstract sockets, so a second live copy of a replica would find its name taken.
SCRIPT = f"""
import os, socket, sys, time
job, rank = os.environ["TRAINSHED_JOB_ID"], os.environ.get("TRAINSHED_RANK", "0")
lock = socket.socket(socket.AF_UNIX)
try:
    lock.bind(f"\\0{{job}}-{{rank}}")
except OSError:
    sys.exit("TWICE")
for line in range({LINES}):
    print(line)
    time.sleep(0.02)
    while line == {LINES // 2} and f"@{{sys.argv[2]}}" in open("/proc/net/unix").read():
        time.sleep(0.1)
if sys.argv[1] == "failed":
    sys.exit(3)
with open(f"/output/{{rank}}.pt", "w") as result:
    result.write(job * 1000)
"""


def job_file(chance, word):
    ending = chance.choice(["succeeded"] * 4 + ["failed"])
    # One that should succeed can also fail by a full disk. One that should fail writes nothing.
    retry = {"max": 100, "when": ["node_lost"] if ending == "failed" else ["node_lost", "failed"]}
    return {
        "name": ending,
        "command": f'exec python -S -c "$SCRIPT" {ending} {word}',
        "env": {"SCRIPT": SCRIPT},
        "retry": retry,
        "resumable": chance.random() < 0.5,
        "stop_grace": "1s",
        **({"framework": "custom", "replicas": 2} if ending == "succeeded" and chance.random() < 0.25 else {}),
    }


def despite_outages(call):
    def attempt():
        with contextlib.suppress(trainshed.UnavailableError):
            return [call()]

    return eventually(attempt, timeout=PATIENCE)[0]


@pytest.fixture
def small_disk(idle):
    """Node c's folder, on a file system of its own. None where this user cannot mount one."""
    folder = idle.home / "nodes/c"
    idle.home.mkdir(mode=0o700)
    folder.mkdir(parents=True)
    mounting = ["mount", "-t", "tmpfs", "-o", "size=256m,mode=0700", "tmpfs", folder]
    if subprocess.run(mounting, capture_output=True, check=False).returncode:
        warnings.warn("No disk was filled: this user cannot mount one.", stacklevel=1)
        yield None
        return
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@contextlib.contextmanager
def jobs_held_halfway(word):
    """So that there are some to hit, however slow the machine."""
    with socket.socket(socket.AF_UNIX) as gate:
        gate.bind(f"\0{word}")
        yield


def fill(disk: Path):
    with contextlib.suppress(OSError), (disk / "filler").open("ab", buffering=0) as filler:
        while True:
            filler.write(bytes(2**20))


def kill(stack, names):
    """Returns a wait for their successors."""
    victims = {name: stack.process(name) for name in names}
    for victim in victims.values():
        victim.kill()

    def are_back():
        with contextlib.suppress(psutil.NoSuchProcess):
            return all(stack.process(name) != victim for name, victim in victims.items()) and stack.is_ready()

    return lambda: eventually(are_back, timeout=PATIENCE)


def check(client, job, folder):
    assert (job.state, job.exit_code) == (job.name, 3 if job.name == "failed" else 0), job.reason
    lines, last = list(client.logs.read(job.id)), job.attempts[-1]
    assert "TWICE" not in {line.text for line in lines}
    for replica in last.replicas:
        own = [line.text for line in lines if (line.attempt, line.replica) == (last.number, replica.name)]
        assert own == [str(number) for number in range(LINES)]
    if job.state == "succeeded":
        saved = {file.name: file.read_text() for file in client.jobs.download(job.id, folder / job.id)}
        assert saved == {f"{rank}.pt": job.id * 1000 for rank in range(len(last.replicas))}


@pytest.mark.timeout(600 + 15 * JOBS)
def test_every_job_ends_rightly_and_nothing_is_left(idle, small_disk, word, tmp_path):
    chance = random.Random(SEED)
    stack = idle.up(*(part for name in NODES for part in ("--node", f"name={name},cpu={CPUS},memory=2Gi")))
    files, accepted = [job_file(chance, word) for _ in range(JOBS)], []

    def submit(client, numbers):
        return [despite_outages(lambda n=n: client.jobs.submit(files[n], idempotency_key=str(n))) for n in numbers]

    def will_be_held(client, job):
        printed = partial(client.logs.page, job.id, attempt=len(job.attempts), search=str(LINES // 2 + 1))
        return job.state == "running" and not despite_outages(printed).items

    def busy_nodes(client, jobs):
        now = [despite_outages(lambda job=job: client.jobs.get(job.id)) for job in jobs]
        return sorted({each.node for job in now if will_be_held(client, job) for each in job.attempts[-1].replicas})

    with stack.client() as client, ThreadPoolExecutor(1) as submitter:
        for start in range(0, JOBS, JOBS_PER_ROUND):
            numbers, order = range(start, min(start + JOBS_PER_ROUND, JOBS)), chance.sample(VICTIMS, len(VICTIMS))
            blows = [order[first : first + VICTIMS_AT_ONCE] for first in range(0, len(order), VICTIMS_AT_ONCE)]
            full_during = chance.randrange(len(blows))
            for turn, victims in enumerate(blows):
                share = numbers[turn :: len(blows)]
                with jobs_held_halfway(word):
                    accepted += submit(client, share[:-1])
                    busy = eventually(partial(busy_nodes, client, accepted[start:]), timeout=PATIENCE)
                    if small_disk and turn == full_during:
                        fill(small_disk)
                    in_flight = submitter.submit(submit, client, share[-1:])
                    node = f"node-{busy[turn % len(busy)]}"
                    await_successors = kill(stack, {node if name == "a busy node" else name for name in victims})
                    await_successors()  # a node's jobs outlive it by a moment, in which they must not end
                accepted += in_flight.result()
            for job in accepted[start:]:
                despite_outages(lambda job=job: client.jobs.wait(job.id, timeout=PATIENCE))
            if small_disk:
                (small_disk / "filler").unlink()

        ended = list(client.jobs.list())
        assert sorted(job.id for job in ended) == sorted(job.id for job in accepted)
        for job in ended:
            check(client, job, tmp_path)
        lost = [attempt.reason_code for job in ended for attempt in job.attempts[:-1]]
        print(f"{len(ended)} jobs, seed {SEED}; attempts lost: { ({code: lost.count(code) for code in set(lost)}) }")
        assert "node_lost" in lost
        assert processes_with(word) == []
        eventually(lambda: {state for _, state in reservations_of(stack)} == {"REMOVED"}, timeout=PATIENCE)
        # The planner grants this only if it holds nothing for an earlier job.
        everything = {"command": "true", "framework": "custom", "replicas": len(NODES), "resources": {"cpu": CPUS}}
        assert client.jobs.wait(client.jobs.submit(everything).id, timeout=PATIENCE).state == "succeeded"
        eventually(lambda: not list(stack.home.glob("nodes/*/replicas/*")), timeout=PATIENCE)
