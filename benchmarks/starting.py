"""Starting many jobs on one node, beside half as many; and `down --now` while they run."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.catalogue import SCALE
from benchmarks.crowd import SILENT, submit_many
from benchmarks.results import Result, seconds
from benchmarks.stacks import running_stack, succeeded
from tests.harness import eventually
from trainshed_runner.core.owners import REPLICAS_FOLDER
from trainshed_runner.journal import ReplicaState

FEW, MANY = round(100 * SCALE), round(200 * SCALE)


class _Round(NamedTuple):
    start_seconds: float
    down_seconds: float
    cgroups_left: int


def measure(folder: Path) -> Iterator[Result]:
    few, many = (_start_and_kill(folder / str(count), count) for count in (FEW, MANY))
    per_job, work = 1000 * many.start_seconds / MANY, f"{MANY:,} jobs on one node"
    yield Result(f"{work}: starting, for each", per_job, "ms", f"{FEW} jobs", 1000 * few.start_seconds / FEW, 1.2)
    yield Result(f"{work}: `down --now`", many.down_seconds, "s")
    yield Result(f"{work}: cgroups left behind", few.cgroups_left + many.cgroups_left, "", at_most=0)


def _start_and_kill(folder: Path, count: int) -> _Round:
    folder.mkdir()
    with running_stack(folder, "--node", f"name=a,cpu={count},memory=1000Gi") as stack, stack.client() as client:

        def start() -> None:
            submit_many(client, SILENT, count)
            eventually(lambda: not client.jobs.list(states=["queued", "starting"]).count(), 600)

        client.queues.update("default", {"host_network": "permitted"})
        succeeded(client, client.jobs.submit({"command": "true"}))
        start_seconds = seconds(start)
        if len(list(client.jobs.list(states=["running"]))) != count:
            raise RuntimeError("Not all jobs run.")
        replicas = (stack.home / "nodes/a" / REPLICAS_FOLDER).iterdir()
        cgroups = [path for each in replicas for path in ReplicaState.read(each).setup.cgroup or () if path]
        return _Round(start_seconds, seconds(stack.down), sum(path.exists() for path in cgroups))
