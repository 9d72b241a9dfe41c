"""The API while 1,000 real jobs run on one node, 10,000 wait, and 100 logs are followed."""

import asyncio
import contextlib
import itertools
import random
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import httpx

from benchmarks.results import Result, p95
from benchmarks.stacks import running_stack
from tests.harness import Stack, eventually
from trainshed import Client

RUNNING, WAITING, FOLLOWERS, SWEEP = 1000, 10_000, 100, 100
SECONDS, USERS = 60, 4
# `read` waits without starting a process, so the jobs themselves take next to nothing of the machine.
TALKING = "mkfifo /tmp/never; exec 3<>/tmp/never; while :; do echo tick; read -t 1 -u 3 || true; done"
SILENT = "exec sleep 3600"


def measure(folder: Path) -> Iterator[Result]:
    with running_stack(folder, "--node", f"name=a,cpu={RUNNING},memory=1000Gi") as stack, stack.client() as client:
        client.queues.update("default", {"host_network": "permitted"})
        followed = submit_many(client, TALKING, FOLLOWERS)
        running = [*followed, *submit_many(client, SILENT, RUNNING - FOLLOWERS)]
        eventually(lambda: not client.jobs.list(states=["queued", "starting"]).count(), 600)
        waiting = submit_many(client, SILENT, WAITING)
        times, errors = asyncio.run(_use_the_api(stack, followed, running, waiting))
        errors += RUNNING - len(list(client.jobs.list(states=["running"])))
    work = f"{RUNNING:,} jobs running, {WAITING:,} waiting, {FOLLOWERS} followers"
    yield Result(f"{work}: the API's p95", 1000 * p95(times), "ms", at_most=200)
    yield Result(f"{work}: errors", errors, "", at_most=0)


def submit_many(client: Client, command: str, count: int) -> list[str]:
    seeds = {"seed": list(range(SWEEP))}
    file = {"command": f": {{hyperparameters}}; {command}", "network": "host"}  # private ones would take 14 GB more
    return [job.id for _ in range(count // SWEEP) for job in client.sweeps.submit(file, seeds).jobs]


async def _use_the_api(
    stack: Stack, followed: Sequence[str], running: Sequence[str], waiting: Sequence[str]
) -> tuple[list[float], int]:
    """An error is a request that fails, or a follower that misses lines. Nothing is tried again."""
    times, failures, lines, choose = list[float](), list[int](), Counter[str](), random.Random(0).choice
    key, unlimited = {"Authorization": f"Bearer {stack.token}"}, httpx.Limits(max_connections=None)
    http = httpx.AsyncClient(base_url=f"{stack.url}/api/v1", headers=key, limits=unlimited, timeout=60, trust_env=False)
    requests = [
        lambda: http.get("/jobs", params={"limit": 50}),
        lambda: http.get("/jobs", params={"limit": 50, "state": "running"}),
        lambda: http.get(f"/jobs/{choose(running)}"),
        lambda: http.get(f"/jobs/{choose(waiting)}"),
        lambda: http.get(f"/jobs/{choose(running)}/timeline"),
        lambda: http.get(f"/jobs/{choose(followed)}/logs", params={"direction": "backward", "limit": 100}),
        lambda: http.post("/jobs", json={"command": "true"}),
        lambda: http.post(f"/jobs/{choose(waiting)}/stop"),
        lambda: http.get("/nodes"),
        lambda: http.get("/queues"),
    ]

    async def follow(job: str) -> None:
        async with http.stream("GET", f"/jobs/{job}/logs/stream") as response:
            async for chunk in response.aiter_bytes():
                lines[job] += chunk.count(b"tick")

    async def use(first: int) -> None:
        for request in itertools.islice(itertools.cycle(requests), first, None):
            began = time.perf_counter()
            if not (response := await request()).is_success:
                failures.append(response.status_code)
            times.append(time.perf_counter() - began)
            await asyncio.sleep(0.25)

    async with http:
        tasks = [asyncio.create_task(follow(job)) for job in followed]
        await asyncio.sleep(10)
        lines.clear()
        tasks += [asyncio.create_task(use(3 * user)) for user in range(USERS)]
        broken, _ = await asyncio.wait(tasks, timeout=SECONDS)
        for task in tasks:
            task.cancel()
            with contextlib.suppress(asyncio.CancelledError, httpx.HTTPError):
                await task
    return times, len(failures) + len(broken) + sum(lines[job] < 0.9 * SECONDS for job in followed)
