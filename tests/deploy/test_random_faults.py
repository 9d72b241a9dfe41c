"""Jobs run through faults that come in a seeded order.

In the first test, the stack's processes and nodes are killed, and the jobs may be retried. In the second, on joined
machines, the jobs may not: they must outlive reboots of the head, full disks, killed runners and upgrades.

`make test` runs a short form. FAULT_JOBS sets the number of jobs, of which the first takes at most 200, and FAULT_SEED
chooses another order.
"""

import contextlib
import itertools
import math
import os
import random
import socket
import time
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psutil
import pytest

import trainshed
from tests.disks import SmallDisk
from tests.faults import FAULTS, JoinedStack
from tests.harness import eventually, processes_with
from tests.namespaces import NoNamespacesError
from tests.reservations import reservations_of
from trainshed_runner import owner

JOBS, SEED = int(os.environ.get("FAULT_JOBS", 24)), int(os.environ.get("FAULT_SEED", 1))
RETRIED_JOBS = min(JOBS, 200)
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
        "network": "host",  # for the abstract sockets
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
    idle.home.mkdir(mode=0o700)
    if not (disk := SmallDisk.mount(idle.home / "nodes/c", 256)):
        warnings.warn("No disk is filled: this user cannot mount one.", stacklevel=1)
    yield disk
    if disk:
        disk.unmount()


@contextlib.contextmanager
def jobs_held_halfway(word):
    """So that there are some to hit, however slow the machine."""
    with socket.socket(socket.AF_UNIX) as gate:
        gate.bind(f"\0{word}")
        yield


def kill(stack, names):
    """A node dies with its jobs. Returns a wait for their successors."""
    victims = {name: stack.process(name) for name in names}
    for name, victim in victims.items():
        stack.reboot(name.removeprefix("node-")) if name.startswith("node-") else victim.kill()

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


@pytest.mark.timeout(600 + 15 * RETRIED_JOBS)
def test_every_job_ends_rightly_and_nothing_is_left(idle, small_disk, word, tmp_path):
    chance = random.Random(SEED)
    stack = idle.up(*(part for name in NODES for part in ("--node", f"name={name},cpu={CPUS},memory=2Gi")))
    files, accepted = [job_file(chance, word) for _ in range(RETRIED_JOBS)], []

    def submit(client, numbers):
        return [despite_outages(lambda n=n: client.jobs.submit(files[n], idempotency_key=str(n))) for n in numbers]

    def will_be_held(client, job):
        printed = partial(client.logs.page, job.id, attempt=len(job.attempts), search=str(LINES // 2 + 1))
        return job.state == "running" and not despite_outages(printed).items

    def busy_nodes(client, jobs):
        now = [despite_outages(lambda job=job: client.jobs.get(job.id)) for job in jobs]
        return sorted({each.node for job in now if will_be_held(client, job) for each in job.attempts[-1].replicas})

    with stack.client() as client, ThreadPoolExecutor(1) as submitter:
        client.queues.update("default", {"host_network": "permitted"})
        for start in range(0, RETRIED_JOBS, JOBS_PER_ROUND):
            numbers, order = range(RETRIED_JOBS)[start : start + JOBS_PER_ROUND], chance.sample(VICTIMS, len(VICTIMS))
            blows = [order[first : first + VICTIMS_AT_ONCE] for first in range(0, len(order), VICTIMS_AT_ONCE)]
            full_during = chance.randrange(len(blows))
            for turn, victims in enumerate(blows):
                share = numbers[turn :: len(blows)]
                with jobs_held_halfway(word):
                    accepted += submit(client, share[:-1])
                    busy = eventually(partial(busy_nodes, client, accepted[start:]), timeout=PATIENCE)
                    if small_disk and turn == full_during:
                        small_disk.fill()
                    in_flight = submitter.submit(submit, client, share[-1:])
                    node = f"node-{busy[turn % len(busy)]}"
                    await_successors = kill(stack, {node if name == "a busy node" else name for name in victims})
                    await_successors()
                accepted += in_flight.result()
            for job in accepted[start:]:
                despite_outages(lambda job=job: client.jobs.wait(job.id, timeout=PATIENCE))
            if small_disk:
                small_disk.free()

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


# It notes its start, and each roll call that it hears, in a folder that all the machines share. Its name is its own, so
# a second process in its place would show in the notes, the log and the output.
SURVIVOR = """
read name < /proc/sys/kernel/random/uuid
note() { echo "$TRAINSHED_JOB_ID ${TRAINSHED_RANK:-0} $name $1" >> /mnt/shared/notes; }
note began
exec 3<> <(:)
for ((line = 0; ; line++)); do
    echo "$name $line"
    [ -e /mnt/shared/end-$2 ] && break
    read call < /mnt/shared/call
    [ "$call" = "$answered" ] || note "$call"
    answered=$call
    read -t 1 -u 3
done
echo "$name $line" > /output/${TRAINSHED_RANK:-0}.txt
note ended
exit $1
"""
MOST_AT_ONCE = 200


class Survivors:
    """Jobs that are neither resumable nor retried. They run until their group is told to end."""

    def __init__(self, joined, folder, chance):
        self.joined, self.folder, self.chance = joined, folder, chance
        self.jobs, self._calls = [], itertools.count()
        folder.mkdir()
        folder.chmod(0o777)
        for file in (folder / "notes", folder / "call"):
            file.touch()
            file.chmod(0o666)
        joined.client.storages.add("shared", folder=folder)

    def submit(self, count, group):
        files = [self._job_file(group) for _ in range(count)]
        with ThreadPoolExecutor(4) as pool:
            self.jobs += (jobs := list(pool.map(self.joined.client.jobs.submit, files)))
        return jobs

    def _job_file(self, group):
        code, is_gang = self.chance.choices([(0, False), (3, False), (0, True)], [6, 2, 1])[0]
        place = {"place": "joined"} if is_gang else {"self": self.chance.choice(self.joined.workers).name}
        return {
            "name": f"exit-{code}",
            "command": f'exec bash -c "$SCRIPT" survivor {code} {group}',
            "env": {"SCRIPT": SURVIVOR},
            "visibility": "private",
            "mounts": {"/mnt/shared": {"storage": "shared", "read_only": False}},
            "resources": {"cpu": 1, "memory": "128Mi", "labels": place},
            **({"framework": "custom", "replicas": 2} if is_gang else {}),
        }

    def notes(self, word):
        """The job, the rank and the process's name of each."""
        lines = [line.split() for line in (self.folder / "notes").read_text().splitlines()]
        return [tuple(line[:3]) for line in lines if line[3:] == [word]]

    def await_note(self, jobs, word):
        wanted = {(job.id, str(rank)) for job in jobs for rank in range(job.spec.get("replicas", 1))}
        eventually(lambda: wanted <= {note[:2] for note in self.notes(word)}, timeout=PATIENCE)

    def call_the_roll(self, jobs):
        """Returns once each has shown that it runs, and is not frozen."""
        (self.folder / "call").write_text(call := f"call-{next(self._calls)}")
        self.await_note(jobs, call)

    def end(self, jobs, group):
        (self.folder / f"end-{group}").touch()
        self.await_note(jobs, "ended")


def check_survivor(client, job, names, folder):
    code = int(job.name.removeprefix("exit-"))
    job = client.jobs.wait(job.id, timeout=PATIENCE)
    ending = ("failed", "exit_code", code) if code else ("succeeded", None, 0)
    assert (job.state, job.reason_code, job.exit_code, len(job.attempts)) == (*ending, 1), (job.id, job.reason)
    lines = list(client.logs.read(job.id))
    saved = {file.name: file.read_text() for file in client.jobs.download(job.id, folder / job.id)}
    for rank, replica in enumerate(job.attempts[0].replicas):
        own = [line.text for line in lines if line.replica == replica.name]
        assert own == [f"{names[job.id, str(rank)]} {number}" for number in range(len(own))], job.id
        assert saved.get(f"{rank}.txt") == f"{own[-1]}\n", job.id
    return len(lines)


@pytest.fixture
def joined_stack(programs, tmp_path):
    with contextlib.ExitStack() as stack:
        try:
            offer = f"cpu={2 * MOST_AT_ONCE},memory=64Gi"
            joined = stack.enter_context(JoinedStack.running(tmp_path, 2, offer, small_disks=True))
        except NoNamespacesError as error:
            pytest.skip(f"This machine does not permit network namespaces: {error}")
        yield joined


@pytest.mark.timeout(900 + 2 * JOBS)
def test_jobs_that_cannot_resume_outlive_the_platform(joined_stack, tmp_path):
    joined, chance, began = joined_stack, random.Random(SEED), time.monotonic()
    survivors, tally = Survivors(joined, tmp_path / "shared", chance), Counter()
    rounds = max(len(FAULTS), math.ceil(JOBS / MOST_AT_ONCE))
    faults = [fault for _ in range(rounds) for fault in chance.sample(FAULTS, len(FAULTS))][:rounds]
    # Some run through every fault. The others each meet one: as they start, as they run, or as they end.
    lasting = survivors.submit(max(2, JOBS // 100), "last")
    for turn, fault in enumerate(faults):
        count = len(range(len(lasting), JOBS)[turn::rounds])
        can_write = fault is not JoinedStack.full_disks  # else a job could neither start nor write its output
        ending = survivors.submit(count // 3 * can_write, f"during-{turn}")
        starting_count = math.ceil(count / 10) * can_write
        running = survivors.submit(count - len(ending) - starting_count, f"after-{turn}")
        survivors.await_note(lasting + ending + running, "began")
        starting = survivors.submit(starting_count, f"after-{turn}")
        with fault(joined, chance):
            survivors.call_the_roll(lasting + ending + running)
            survivors.end(ending, f"during-{turn}")
        survivors.end(running + starting, f"after-{turn}")
        for job in ending + running + starting:
            despite_outages(partial(joined.client.jobs.wait, job.id, timeout=PATIENCE))
        tally[fault.__name__] += 1
        print(f"{time.monotonic() - began:.0f} s: {len(survivors.jobs)} jobs, after {fault.__name__}", flush=True)
    survivors.end(lasting, "last")

    starts = survivors.notes("began")
    names = {(job_id, rank): name for job_id, rank, name in starts}
    assert len(names) == len(starts), "A replica was started twice."
    assert sorted(job.id for job in joined.client.jobs.list()) == sorted(job.id for job in survivors.jobs)
    with ThreadPoolExecutor(4) as pool:
        lines = sum(pool.map(lambda job: check_survivor(joined.client, job, names, tmp_path), survivors.jobs))
    print(f"{len(survivors.jobs)} jobs, {len(names)} replicas, {lines} lines; seed {SEED}; faults: {dict(tally)}")

    # This runs only if neither the planner nor Ray holds anything for an earlier job.
    everything = {"command": "true", "framework": "custom", "replicas": 2, "resources": {"cpu": 2 * MOST_AT_ONCE}}
    assert joined.client.jobs.wait(joined.client.jobs.submit(everything).id, timeout=PATIENCE).state == "succeeded"
    for machine in joined.workers:
        eventually(lambda machine=machine: not list(machine.disk.glob("home/node/jobs/replicas/*")), timeout=PATIENCE)
        owners = processes_with(f"{owner.__name__} /")  # with a folder, which their fork server has not
        assert set(machine.processes()).isdisjoint(processes_with("survivor") + owners)
