"""How much of its time a two-replica job spends on work that counts, while nodes are lost and the head goes away.

The job's steps are sleeps, at which its replicas wait for each other, so the platform's own load does not slow them.
GOODPUT_SEED chooses another schedule.
"""

import itertools
import os
import random
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.results import Result
from benchmarks.stacks import script_job
from tests.faults import JoinedStack
from tests.harness import eventually
from trainshed import Job

SEED = int(os.environ.get("GOODPUT_SEED", 1))
CHECKPOINT_MEGABYTES, STEPS_PER_CHECKPOINT, STEP_SECONDS = 1000, 300, 0.1
NODE_LOSSES, HEAD_OUTAGE_SECONDS, CALM_SECONDS = 2, (5, 70), (5, 15)
LEAST_PAUSE_SECONDS = 1  # a shorter delay between two steps is the noise of a busy machine

SCRIPT = """
import os, pathlib, socket, time
rank, head = int(os.environ["RANK"]), (os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
shard, draft, noise = pathlib.Path(f"/output/shard-{rank}.ckpt"), pathlib.Path(f"/output/{rank}.tmp"), os.urandom(10**6)
step = int(shard.open("rb").read(20)) if shard.exists() else 0
peer = None if rank else socket.create_server(("", head[1])).accept()[0]
while not peer:
    try:
        peer = socket.create_connection(head)
    except OSError:
        time.sleep(0.05)
while True:
    peer.sendall(b"%20d" % step)
    assert int(peer.recv(20, socket.MSG_WAITALL)) == step
    print(step, time.time())
    time.sleep(float(os.environ["STEP_SECONDS"]))
    step += 1
    if step % int(os.environ["STEPS_PER_CHECKPOINT"]) == 0:
        with draft.open("wb") as file:
            file.writelines(b"%20d%20d" % (step, part) + noise for part in range(int(os.environ["MEGABYTES"])))
        draft.replace(shard)
"""


class Step(NamedTuple):
    attempt: int
    number: int
    time: float


class Fault(NamedTuple):
    began: float
    ended: float


def steps_of(joined: JoinedStack, job: Job, attempt: int | None = None) -> list[Step]:
    """From both replicas, since a lost node takes its last lines with it."""
    steps = {}
    for line in joined.client.logs.read(job.id, attempt=attempt):
        if len(words := line.text.split()) == 2 and words[0].isdigit():
            steps[line.attempt, int(words[0])] = Step(line.attempt, int(words[0]), float(words[1]))
    return sorted(steps.values())


def lose_a_node(joined: JoinedStack, job: Job, chance: random.Random) -> Fault:
    attempt = joined.client.jobs.get(job.id).attempts[-1]
    node = chance.choice(attempt.replicas).node
    began = time.time()
    with joined.node_loss(next(machine for machine in joined.workers if machine.name == node)):
        eventually(lambda: len(joined.client.jobs.get(job.id).attempts) > attempt.number, 300)
        first_step = eventually(lambda: steps_of(joined, job, attempt.number + 1), 300)[0]
    return Fault(began, first_step.time)


def lose_the_head(joined: JoinedStack, seconds: float) -> Fault:
    began = time.time()
    with joined.head_reboot():
        time.sleep(seconds)
    return Fault(began, time.time())


def seconds_lost(steps: Sequence[Step], fault: Fault, but_for: Sequence[Fault] = ()) -> float:
    """The pauses that overlap it, and the steps that were done again. The script's own saves do not count.

    Nor do the pauses that end the faults `but_for`, one of which may follow it within a step.
    """
    return sum(
        after.time - before.time - (after.number - before.number) * STEP_SECONDS
        for before, after in itertools.pairwise(steps)
        if fault.began < after.time and before.time < fault.ended
        if not any(before.time < other.ended <= after.time for other in but_for)
        if after.attempt > before.attempt
        or (after.number % STEPS_PER_CHECKPOINT and after.time - before.time > LEAST_PAUSE_SECONDS)
    )


def results_of_node_losses(job: Job, steps: Sequence[Step], losses: Sequence[Fault]) -> Iterator[Result]:
    staging = [(each.started_at - each.created_at).total_seconds() for each in job.attempts if each.started_at]
    parts = []
    for loss in losses:
        before, after = next(pair for pair in itertools.pairwise(steps) if pair[1].time >= loss.ended)
        redone = (before.number - after.number) * STEP_SECONDS
        transfer = max(0, staging[after.attempt - 1] - staging[0])  # the first attempt had no checkpoint to fetch
        lost = seconds_lost(steps, loss)
        parts.append((lost, redone, transfer, lost - redone - transfer))
    lost, redone, transfer, rest = zip(*parts, strict=True)
    yield Result("Lost to a lost node, on average", sum(lost) / len(lost), "s")
    yield Result("Lost to a lost node: the work since the checkpoint, on average", sum(redone) / len(lost), "s")
    yield Result("Lost to a lost node: the checkpoint's transfer, on average", sum(transfer) / len(lost), "s")
    yield Result("Lost to a lost node: all else, at worst", max(rest), "s", at_most=20)


def measure(folder: Path) -> Iterator[Result]:
    chance = random.Random(SEED)
    schedule = [None] * NODE_LOSSES + list(HEAD_OUTAGE_SECONDS)
    file = script_job(SCRIPT, framework="pytorch", replicas=2, resumable=True, resources={"cpu": 1, "memory": "2Gi"})
    file["env"] |= {"MEGABYTES": CHECKPOINT_MEGABYTES // 2}
    file["env"] |= {"STEP_SECONDS": STEP_SECONDS, "STEPS_PER_CHECKPOINT": STEPS_PER_CHECKPOINT}
    with JoinedStack.running(folder, 3, "cpu=1,memory=2Gi") as joined:
        job, losses, outages = joined.client.jobs.submit(file), [], []
        eventually(lambda: list(joined.client.jobs.checkpoints(job.id)), 300)
        for outage_seconds in chance.sample(schedule, len(schedule)):
            if outage_seconds is None:
                losses.append(lose_a_node(joined, job, chance))
                time.sleep(chance.uniform(*CALM_SECONDS))
            else:
                outage = lose_the_head(joined, outage_seconds)
                time.sleep(chance.uniform(*CALM_SECONDS))
                outages.append(outage._replace(ended=time.time()))  # its return could do harm too
        steps, job = steps_of(joined, job), joined.client.jobs.get(job.id)
        if job.state != "running" or steps[-1].time < time.time() - 30:
            raise RuntimeError(f"Job {job.id} has not gone on. It is {job.state}: {job.reason}")
    held = steps[-1].time - job.attempts[0].created_at.timestamp()
    title = f"Useful time over held time, with {len(losses) + len(outages)} faults in {held:.0f} s"
    yield Result(title, 100 * steps[-1].number * STEP_SECONDS / held, "%")
    yield Result(
        "Lost to head outages, in all", sum(seconds_lost(steps, each, losses) for each in outages), "s", at_most=0
    )
    yield from results_of_node_losses(job, steps, losses)
