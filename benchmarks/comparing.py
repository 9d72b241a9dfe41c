"""Reading every point of many runs, beside Aim's SDK and MLflow.

One job tracks the points with Aim. Its repo is imported once for each run, and copied as often for Aim to read.
"""

import shutil
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

import aim
from aim.sdk.index_manager import RepoIndexManager

from benchmarks.peers.running import peers_python, run_peer
from benchmarks.results import Result, least_seconds
from benchmarks.stacks import running_stack, script_job, store_of, succeeded
from trainshed_shared.aim_repos import stored_repos
from trainshed_shared.artifacts.extraction import extract
from trainshed_shared.store import BlobStore

RUNS, METRICS, POINTS = 20, 10, 5000
WORK = f"Comparing {RUNS} runs x {METRICS} metrics x {POINTS:,} points"
TRACKING = f"""
import random
from aim import Run

run = Run()
for step in range({POINTS}):
    run.track({{f"metric{{metric}}": random.random() for metric in range({METRICS})}}, step=step, epoch=step // 500)
"""


def measure(folder: Path) -> Iterator[Result]:
    repo = folder / "repo"
    repo.mkdir()
    with running_stack(folder) as stack, stack.client() as client:
        store = BlobStore(store_of(stack))
        [artifact] = stored_repos(store, succeeded(client, client.jobs.submit(script_job(TRACKING)))).values()
        extract(store, artifact, repo, lambda: None)
        ids = [succeeded(client, job).id for job in [client.runs.import_folder(repo) for _ in range(RUNS)]]
        curves = sorted(curve.values for curve in client.runs.curves(ids).items)
        ours = least_seconds(lambda: client.runs.curves(ids), 3)
    yield Result(WORK, ours, "s", f"Aim {version('aim')}", _with_aim(repo, curves), at_most=1 / 15)
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}
    peer = run_peer("mlflow_store", folder / "mlflow", RUNS, METRICS, POINTS, python=peers_python(), variables=quiet)
    yield Result(WORK, ours, "s", peer["name"], peer["seconds"], at_most=1)


def _with_aim(repo: Path, expected: list[list[float]]) -> float:
    """The runs are indexed and open before the clock starts."""
    runs, curves = [], []
    for number in range(RUNS):
        copy = aim.Repo(str(shutil.copytree(repo, repo.with_name(f"copy{number}"))))
        [run_hash] = copy.list_all_runs()
        RepoIndexManager(copy).index(run_hash)
        runs.append(aim.Run(run_hash, repo=copy, read_only=True))

    def read() -> None:
        metrics = (metric for run in runs for metric in run.metrics() if metric.name.startswith("metric"))
        curves[:] = [metric.data.view("val").numpy()[1][0] for metric in metrics]

    took = least_seconds(read, 3)
    if sorted(map(list, curves)) != expected:
        raise RuntimeError("Aim read other points than we did.")
    return took
