"""One scheduling pass over 10,000 waiting jobs and 1,000 nodes, and one over a tenth of both.

The times are CPU time, the best of 30, with the garbage collector set as in the leader.
"""

import random
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks.results import Result
from trainshed_proto.launch import Allocation, NodeCapacity
from trainshed_proto.limits import GIB
from trainshed_scheduler.planner.amounts import Placement
from trainshed_scheduler.planner.model import Queue, Running, Snapshot, Waiting
from trainshed_scheduler.planner.plan import plan
from trainshed_scheduler.planner.request import Request, gang_of
from trainshed_shared import memory

NOW, HOUR, QUEUES, USERS = 1_000_000, 3600, 10, 100
# The share of nodes that are in use, and whether queues have quotas.
SCENES = {"busy": (1, False), "busy, with quotas": (1, True), "empty": (0, False), "empty, with quotas": (0, True)}


def scene(size: int, busy: float, with_quotas: bool) -> Snapshot:
    """Half of the queues hold all that is in use, so with quotas they have borrowed and the others reclaim."""
    rng = random.Random(0)
    nodes = [NodeCapacity(name=f"n{n}", cpu=96, memory=768 * GIB, gpu=8) for n in range(size)]
    queues = [Queue(f"q{n}", {"gpu": 8 * size // QUEUES} if with_quotas else {}) for n in range(QUEUES)]
    running: list[Running] = []
    for node in nodes[: int(size * busy)]:
        free = list(range(8))
        while (gpus := rng.choice([1, 1, 2, 4, 8] if len(free) == 8 else [1, 1, 2, 4])) <= len(free):
            held = Allocation(cpu=12 * gpus, memory=96 * GIB * gpus, gpus=[free.pop() for _ in range(gpus)])
            user, n = rng.randrange(USERS // 2), len(running)
            saved_at, ends_by = NOW - rng.uniform(0, HOUR), rng.choice([None, NOW + rng.uniform(0, 24 * HOUR)])
            where, preemptible = [Placement(node.name, held)], rng.random() < 0.5
            running.append(Running(f"r{n}", queue_of(user), f"u{user}", 4, n, where, saved_at, ends_by, preemptible))
    waiting = []
    for n in range(10 * size):
        gpus, user = rng.choice([0, 1, 1, 1, 2, 4, 8, 8]), rng.randrange(USERS)
        request = Request(rng.choice([None, 4, 8]), rng.choice([None, 16 * GIB, 64 * GIB]), gpus)
        replicas = rng.choice([1, 1, 2, 4]) if gpus == 8 else 1
        gang = gang_of((request, replicas))
        limit, preemptible = rng.choice([None, HOUR, 4 * HOUR, 24 * HOUR]), rng.random() < 0.3
        priority = rng.randint(1, 9)
        waiting.append(Waiting(f"w{n}", queue_of(user), f"u{user}", priority, n, gang, limit, preemptible))
    return Snapshot(nodes, queues, running, waiting)


def queue_of(user: int) -> str:
    return f"q{user * QUEUES // USERS}"


def milliseconds(snapshot: Snapshot) -> float:
    times = []
    for _ in range(30):
        start = time.process_time()
        plan(snapshot, NOW)
        times.append(1000 * (time.process_time() - start))
    return min(times)


def _large_and_small(name: str) -> tuple[float, float]:
    return milliseconds(scene(1000, *SCENES[name])), milliseconds(scene(100, *SCENES[name]))


def measure(_: Path) -> Iterator[Result]:
    with ProcessPoolExecutor(1, get_context("spawn"), initializer=memory.settle) as as_the_leader:
        times = list(as_the_leader.map(_large_and_small, SCENES))
    work = "A planner's pass over 10,000 jobs and 1,000 nodes"
    yield Result(f"{work}, the slowest of {len(SCENES)} scenes", max(times)[0], "ms", at_most=100)
    yield Result(f"{work}, against a tenth of both", max(large / small for large, small in times), "x", at_most=25)
