"""Reads curves from the index, and writes the reply."""

import asyncio
import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from fastapi import Response
from pydantic_core import to_json
from sqlalchemy import select

from trainshed_metrics.context import Metrics
from trainshed_metrics.index.indexer import catch_up
from trainshed_metrics.index.series import COLUMNS, DOUBLE, EPOCH, STEP, TIME, VALUE, View, from_chunks
from trainshed_metrics.runs.jobs import run_id
from trainshed_metrics.runs.reduction import Array, by_epoch, reduced
from trainshed_metrics.tables import ChunkRow, RunRow, is_among
from trainshed_proto.errors import TooLargeError
from trainshed_proto.points import JobBrief
from trainshed_proto.runs import PACKED_CURVES, Axis

_MOST_POINTS = 10_000_000
_AXES = {"step": STEP, "epoch": EPOCH, "time": TIME}

_Chunk = list[Array]  # its x and its values


@dataclass(frozen=True)
class Wanted:
    names: Sequence[str]  # or keys. Empty for all
    axis: Axis
    points: int  # 0 for all
    resources: bool = False


@dataclass(frozen=True)
class Read:
    heading: dict[str, Any]  # a `Curve` without its points
    x: Array
    values: Array


async def read_curves(metrics: Metrics, jobs: Sequence[JobBrief], wanted: Wanted) -> list[Read]:
    await catch_up(metrics, jobs)
    places = {job.id: place for place, job in enumerate(jobs)}
    kind = RunRow.number == 0 if wanted.resources else RunRow.number > 0
    async with metrics.database.transaction() as session:
        rows = list(await session.scalars(select(RunRow).where(is_among(RunRow.job_id, list(places)), kind)))
    rows.sort(key=lambda row: (places[row.job_id], row.role, row.index, row.number, row.attempt, row.id))
    runs = [list(own) for _, own in itertools.groupby(rows, lambda row: (row.job_id, row.role, row.index, row.number))]
    keys = {row: [key for key, each in row.metrics.items() if _is_wanted(key, each, wanted)] for row in rows}
    sizes = Counter[tuple[RunRow, str]]()
    for run in runs:
        for row in run:
            sizes.update({(run[0], key): row.metrics[key]["points"] for key in keys[row]})
    if (total := sum(min(size, wanted.points or size) for size in sizes.values())) > _MOST_POINTS:
        raise TooLargeError(
            f"These curves have {total:,} points, and a reply holds {_MOST_POINTS:,}. "
            "Ask for fewer jobs or metrics, or set `points`."
        )
    curves = []
    for run in runs:  # one at a time, so that only one is in memory unreduced
        chunks: dict[str, list[_Chunk]] = defaultdict(list)
        for row in filter(keys.get, run):
            for key, own in (await _chunks(metrics, row, keys[row], wanted.axis)).items():
                chunks[key] += own
        if chunks:
            curves += await asyncio.to_thread(_shaped, jobs[places[run[0].job_id]], run, chunks, wanted)
    return curves


def reply(curves: Sequence[Read], axis: Axis, accept: str) -> Response:
    if PACKED_CURVES in accept:
        heading = to_json({"axis": axis, "items": [curve.heading | {"length": len(curve.x)} for curve in curves]})
        columns = (np.asarray(column, DOUBLE).data for curve in curves for column in (curve.x, curve.values))
        return Response(b"".join([heading, b"\n", *columns]), media_type=PACKED_CURVES)
    kind = np.int64 if axis == "step" else np.float64
    items = [curve.heading | {"x": curve.x.astype(kind).tolist(), "values": curve.values.tolist()} for curve in curves]
    return Response(to_json({"axis": axis, "items": items}, inf_nan_mode="strings"), media_type="application/json")


def _is_wanted(key: str, summary: dict[str, Any], wanted: Wanted) -> bool:
    return not wanted.names or key in wanted.names or summary["name"] in wanted.names


async def _chunks(metrics: Metrics, row: RunRow, keys: list[str], axis: Axis) -> dict[str, list[_Chunk]]:
    views = {row.series[key]["number"]: View.in_state(row.series[key]) for key in keys}
    is_plain = all(view == View() for view in views.values())  # as nearly all are, and two columns then do
    columns = [getattr(ChunkRow, COLUMNS[each]) for each in ((_AXES[axis], VALUE) if is_plain else range(len(COLUMNS)))]
    query = select(ChunkRow.series, *columns).order_by(ChunkRow.series, ChunkRow.first_step)
    chunks: dict[int, list[_Chunk]] = defaultdict(list)
    async with metrics.database.transaction() as session:
        for number, *data in await session.execute(
            query.where(ChunkRow.run_id == row.id, is_among(ChunkRow.series, list(views)))
        ):
            if is_plain:
                chunks[number].append([np.frombuffer(column, DOUBLE) for column in data])
            else:
                chunks[number].append(list(views[number].of(from_chunks([data]))[[_AXES[axis], VALUE]]))
    return {key: chunks[number] for key, number in zip(keys, views, strict=True) if chunks[number]}


def _shaped(job: JobBrief, rows: Sequence[RunRow], chunks: dict[str, list[_Chunk]], wanted: Wanted) -> list[Read]:
    curves, run = [], rows[0]
    summaries = {key: summary for row in rows for key, summary in row.metrics.items()}
    started_at = min((row.started_at for row in rows if row.started_at and row.metrics), default=0)
    for key, parts in chunks.items():
        x, values = (np.concatenate(column) for column in zip(*parts, strict=True))
        if wanted.axis == "epoch":
            x, values = by_epoch(x, values)
        elif wanted.axis == "time":
            order = np.argsort(x, kind="stable")
            x, values = np.round(x[order] - started_at, 6), values[order]
        heading = {
            "run": run_id(job, run.role, run.index, run.number or 0),
            "job_id": job.id,
            "job_name": job.name,
            "replica": f"{run.role}-{run.index}",
            "metric": key,
            "name": summaries[key]["name"],
            "context": summaries[key]["context"],
            "points": len(x),
        }
        if len(x):
            curves.append(Read(heading, *reduced(x, values, wanted.points or len(x))))
    return curves
