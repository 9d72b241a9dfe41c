"""Requests that could cost the metrics service much, while it runs under a cap."""

import asyncio
import contextlib
import json

import numpy as np
import pytest
from pydantic import SecretStr
from sqlalchemy import insert

from tests.caps import capped
from trainshed_deploy.stack.home import Home
from trainshed_metrics.index.chunks import _chunks_of
from trainshed_metrics.tables import ChunkRow, JobRow, RunRow
from trainshed_proto.runs import PACKED_CURVES
from trainshed_shared.database import Database

pytestmark = pytest.mark.needs("one_node")

POINTS = 3_000_000


async def index_a_curve(stack, job):
    """Its value at each step is half the step."""
    database = Database(SecretStr(Home(stack.home).load().database_url("metrics")), "metrics")
    series = {"name": "loss", "context": {}}
    summary = series | {"last": 0, "min": 0, "max": 0, "step": POINTS - 1, "points": POINTS}
    place = {"job_id": job.id, "role": "worker", "index": 0, "rank": "", "number": 1, "attempt": 1, "alias": ""}
    run = RunRow(**place, source="aim", name="", params={}, metrics={"loss": summary})
    run.series = {"loss": series | {"number": 0}}
    async with database.transaction() as session:
        await session.merge(JobRow(id=job.id, offsets={}, finished=[]))
        await session.flush()
        session.add(run)
        await session.flush()
        steps = np.arange(POINTS, dtype=float)
        chunks = _chunks_of(np.array([steps, steps // 1000, steps, steps / 2]))
        await session.execute(insert(ChunkRow), [{"run_id": run.id, "series": 0, **chunk} for chunk in chunks])
    await database.engine.dispose()


def test_whole_curves_stream(stack, http, jobs):
    job, steps = jobs.run("true"), np.arange(POINTS)
    asyncio.run(index_a_curve(stack, job))
    path = f"/runs/curves?job={job.id}&points=0"
    with capped(stack.process("metrics"), mebibytes=400, cpu_seconds=60), contextlib.ExitStack() as held:
        assert [held.enter_context(http.stream("GET", path)).status_code for _ in range(10)] == [200] * 10
        [curve] = http.get(path).json()["items"]
        heading, _, packed = http.get(path, headers={"Accept": PACKED_CURVES}).content.partition(b"\n")
    assert np.array_equal([curve["x"], curve["values"]], [steps, steps / 2])
    assert json.loads(heading)["items"][0]["length"] == POINTS
    assert np.array_equal(np.frombuffer(packed).reshape(2, -1), [steps, steps / 2])


def test_runs_sort_by_a_long_row_of_digits(stack, http, jobs):
    submitted = [jobs.run("true", hyperparameters={"seed": seed}).id for seed in ("1" * 29_000 + "x", "2")]
    with capped(stack.process("metrics"), mebibytes=400, cpu_seconds=5):
        page = http.post("/runs/query", json={"jobs": submitted, "order": [{"hyperparameter": "seed"}]}).json()
    assert [run["job_id"] for run in page["items"]] == submitted[::-1]
