"""How soon a job starts, and how many pass in a second, beside Slurm and Ray's Jobs API."""

from collections.abc import Iterator
from pathlib import Path

import httpx

from benchmarks.peers import slurm
from benchmarks.peers.protocol import JOBS, SLOTS, SUBMITTERS, jobs_per_second, seconds_to_start
from benchmarks.peers.running import peers_python, run_peer
from benchmarks.results import Result
from benchmarks.stacks import printed_by, running_stack
from tests.debian import library_path, unpacked
from trainshed import Client
from trainshed_runner.ray_cluster.settings import ray_variables

START = "Submission to the first instruction"
THROUGHPUT = f"{JOBS} trivial jobs, {SUBMITTERS} submitters, {SLOTS} slots"


def measure(folder: Path) -> Iterator[Result]:
    with running_stack(folder, "--node", f"name=a,cpu={SLOTS},memory=16Gi") as stack, stack.client() as client:
        seconds, rate = _our_figures(client, stack.http())
    root = unpacked("slurm", slurm.PACKAGES)
    peer = run_peer("slurm", folder / "slurm", root, variables={"LD_LIBRARY_PATH": library_path(root)})
    yield Result(THROUGHPUT, rate, "jobs/s", peer["name"], peer["rate"])
    yield Result(START, seconds, "s", peer["name"], peer["seconds"], at_most=0.5)
    quiet = {name: value for name, value in ray_variables(folder / "ray-home").items() if _keeps_ray_quiet(name)}
    peer = run_peer("ray_jobs", folder / "ray", python=peers_python(), variables=quiet | {"RAY_TMPDIR": str(folder)})
    yield Result(START, seconds, "s", peer["name"], peer["seconds"])


def _our_figures(client: Client, http: httpx.Client) -> tuple[float, float]:
    def is_busy() -> bool:
        return bool(http.get("/jobs", params={"state": ["queued", "starting", "running"], "limit": 1}).json()["items"])

    seconds = seconds_to_start(lambda command: printed_by(client, {"command": command})[0])
    rate = jobs_per_second(lambda command: client.jobs.submit({"command": command}), is_busy)
    if (states := {job.state for job in client.jobs.list()}) != {"succeeded"}:
        raise RuntimeError(f"The jobs ended as {states}.")
    return seconds, rate


def _keeps_ray_quiet(variable: str) -> bool:
    """Our other settings would take away the workers that it starts ahead."""
    return variable in ("HOME", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER") or variable.startswith("RAY_USAGE_STATS")
