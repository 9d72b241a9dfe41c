"""The runs of some jobs, with their hyperparameters and the summaries of their metrics."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic_core import from_json
from sqlalchemy import Text, cast, select

from trainshed_metrics.context import Metrics
from trainshed_metrics.index.indexer import catch_up
from trainshed_metrics.runs.jobs import run_id
from trainshed_metrics.runs.selection import Row
from trainshed_metrics.tables import RunRow, is_among
from trainshed_proto.points import JobBrief
from trainshed_proto.runs import spelt

# As text, which pydantic parses several times faster than the driver would.
_DOCUMENTS = [cast(column, Text).label(column.key) for column in (RunRow.params, RunRow.metrics)]


async def runs_of(metrics: Metrics, jobs: Sequence[JobBrief]) -> list[Row]:
    """The jobs' runs, as plain dicts shaped like `Run`. Models would be slow for tens of thousands of summaries."""
    await catch_up(metrics, jobs)
    query = (
        select(RunRow.job_id, RunRow.role, RunRow.index, RunRow.number, RunRow.name, RunRow.source, *_DOCUMENTS)
        .where(is_among(RunRow.job_id, [job.id for job in jobs]), RunRow.number > 0)
        .order_by(RunRow.role, RunRow.index, RunRow.number, RunRow.attempt, RunRow.id)
    )
    indexed: dict[str, dict[tuple[str, int, Any], list[Any]]] = defaultdict(lambda: defaultdict(list))
    async with metrics.database.transaction() as session:
        for part in await session.execute(query):
            indexed[part[0]][part[1:4]].append(part[4:])
    rows = []
    for job in jobs:
        own = [_tracked(job, *place, parts) for place, parts in indexed[job.id].items()] or [_untracked(job)]
        for name, value in job.metrics.items():
            own[0]["metrics"].setdefault(name, _single_value(name, value))
        rows += own
    return rows


def _untracked(job: JobBrief) -> Row:
    return {
        "id": job.id,
        "name": "",
        "source": None,
        "replica": None,
        "job_id": job.id,
        "job_name": job.name,
        "kind": job.kind,
        "state": job.state,
        "owner": job.owner,
        "project": job.project,
        "created_at": job.created_at,
        "hyperparameters": job.hyperparameters,
        "metrics": {},
    }


def _tracked(job: JobBrief, role: str, index: int, number: int, parts: Sequence[tuple[str, str, str, str]]) -> Row:
    """`parts` are the run's rows, oldest first."""
    name, source, params, summaries = parts[0]
    own, metrics = from_json(params), from_json(summaries)
    for later_name, _, params, summaries in parts[1:]:
        name, own = later_name or name, own | from_json(params)
        for key, summary in from_json(summaries).items():
            metrics[key] = _joined(metrics[key], summary) if key in metrics else summary
    # argparse turns --batch-size into batch_size, and scripts record its result.
    given = {key: value for key, value in job.hyperparameters.items() if key.replace("-", "_") not in own}
    return _untracked(job) | {
        "id": run_id(job, role, index, number),
        "name": name,
        "source": source,
        "replica": f"{role}-{index}",
        "hyperparameters": given | own,
        "metrics": metrics,
    }


def _joined(earlier: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    return later | {
        "min": spelt(float(np.fmin(float(earlier["min"]), float(later["min"])))),
        "max": spelt(float(np.fmax(float(earlier["max"]), float(later["max"])))),
        "points": earlier["points"] + later["points"],
    }


def _single_value(name: str, value: float | str) -> dict[str, Any]:
    return {"name": name, "context": {}, "last": value, "min": value, "max": value, "step": None, "points": 1}
