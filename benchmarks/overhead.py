"""What a job costs a script: one that computes, one that prints, and one whose lines someone waits for."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.results import Result, p95
from benchmarks.stacks import running_stack, script_job, succeeded
from tests.harness import TRAINSHED, Stack
from trainshed import Client

LINES = 1_000_000
# Each script ends by printing the seconds that its work took.
TRAINING = """
import time, numpy as np
rng = np.random.default_rng(0)
x, y = rng.normal(size=(256, 64)), rng.normal(size=(256, 10))
first, second = rng.normal(size=(64, 128)) / 8, rng.normal(size=(128, 10)) / 8
began = time.perf_counter()
for step in range(6000):
    hidden = np.tanh(x @ first)
    error = (hidden @ second - y) / len(x)
    first -= 0.1 * x.T @ (error @ second.T * (1 - hidden**2))
    second -= 0.1 * hidden.T @ error
print(time.perf_counter() - began)
"""
PRINTING = f"""
import time
began = time.perf_counter()
for step in range({LINES}):
    print(f"step {{step}} loss {{1 / (step + 1):.6f}}")
print(time.perf_counter() - began)
"""
CLOCK = """
import random, time
time.sleep(3)  # for the follower to start
for _ in range(200):
    print(time.time())
    time.sleep(random.uniform(0, 0.1))
"""
_ENDINGS = ["job.succeeded", "job.failed"]
AS_IN_A_JOB = {"PYTHONUNBUFFERED": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def measure(folder: Path) -> Iterator[Result]:
    with running_stack(folder) as stack, stack.client() as client:
        # Many turns: a shared machine's speed drifts by far more than the target allows.
        ours, bare = map(sum, _in_turns(client, folder, TRAINING, lines=1, rounds=30))
        yield Result("A CPU-bound training script", ours, "s", "Run bare", bare, at_most=1.02)
        ours, bare = map(statistics.median, _in_turns(client, folder, PRINTING, lines=LINES + 1, rounds=5))
        yield Result(f"Printing {LINES:,} lines", ours, "s", "Into a file", bare, at_most=1.3)
        yield Result("A line reaching `logs --follow`, p95", 1000 * p95(_delays(stack, client)), "ms", at_most=250)


def _in_turns(client: Client, folder: Path, script: str, *, lines: int, rounds: int) -> tuple[list[float], list[float]]:
    ours, bare, log = [], [], folder / "log"
    for _ in range(rounds):
        job = client.jobs.submit(script_job(script))
        next(client.events.follow(jobs=[job.id], types=_ENDINGS, after="earliest"))  # polling would slow it down
        client.logs.download(succeeded(client, job).id, log)
        ours.append(_seconds_in(log, lines))
        with log.open("w") as file:
            subprocess.run([sys.executable, "-c", script], stdout=file, env=os.environ | AS_IN_A_JOB, check=True)
        bare.append(_seconds_in(log, lines))
    return ours, bare


def _seconds_in(log: Path, expected_lines: int) -> float:
    lines = log.read_bytes().splitlines()
    if len(lines) != expected_lines:
        raise RuntimeError(f"The log has {len(lines):,} lines of {expected_lines:,}.")
    return float(lines[-1])


def _delays(stack: Stack, client: Client) -> list[float]:
    follow = [*TRAINSHED, "job", "logs", client.jobs.submit(script_job(CLOCK)).id, "--follow"]
    with subprocess.Popen(follow, env=stack.env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as follower:
        return [time.time() - float(line) for line in follower.stdout or ()]
