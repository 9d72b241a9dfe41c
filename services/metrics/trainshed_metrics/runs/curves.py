"""Reads curves from the index."""

import asyncio
import contextlib
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sqlalchemy import select

from trainshed_metrics.context import Metrics
from trainshed_metrics.index.indexer import catch_up
from trainshed_metrics.index.series import CHUNK_POINTS, COLUMNS, DOUBLE, EPOCH, STEP, TIME, VALUE, View, from_chunks
from trainshed_metrics.runs.curve_replies import BLOCK_POINTS, Curves
from trainshed_metrics.runs.jobs import run_id
from trainshed_metrics.runs.reduction import by_epoch, in_order, reduced
from trainshed_metrics.tables import ChunkRow, RunRow, is_among
from trainshed_proto.errors import TooLargeError
from trainshed_proto.points import JobBrief
from trainshed_proto.runs import Axis
from trainshed_shared.web.long_work import one_at_a_time

_MOST_POINTS = 10_000_000
_BATCH_POINTS = 500_000  # read from the index at once
_AXES = {"step": STEP, "epoch": EPOCH, "time": TIME}

_Columns = tuple[bytearray, bytearray]  # the doubles of x, and of the values


@dataclass(frozen=True)
class Wanted:
    names: Sequence[str]  # or keys. Empty for all
    axis: Axis
    points: int  # 0 for all
    resources: bool = False


async def read_curves(metrics: Metrics, jobs: Sequence[JobBrief], wanted: Wanted, user: str) -> Curves:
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
    curves = Curves()
    for run in runs:
        own = {key: sizes[run[0], key] for row in run for key in keys[row]}
        for batch in _batches(own):
            is_long = sum(own[key] for key in batch) > BLOCK_POINTS
            async with one_at_a_time(user) if is_long else contextlib.nullcontext():
                columns: dict[str, _Columns] = {key: (bytearray(), bytearray()) for key in batch}
                for row in run:
                    await _extend(metrics, row, {key: columns[key] for key in keys[row] if key in columns}, wanted.axis)
                await asyncio.to_thread(_add_shaped, curves, jobs[places[run[0].job_id]], run, columns, wanted)
    return curves


def _batches(sizes: dict[str, int]) -> Iterator[list[str]]:
    """The keys in groups that are read together. A long series is alone, since a group is in memory unreduced."""
    batch, total = list[str](), 0
    for key, size in sizes.items():
        if batch and total + size > _BATCH_POINTS:
            yield batch
            batch, total = [], 0
        batch.append(key)
        total += size
    if batch:
        yield batch


def _is_wanted(key: str, summary: dict[str, Any], wanted: Wanted) -> bool:
    return not wanted.names or key in wanted.names or summary["name"] in wanted.names


async def _extend(metrics: Metrics, row: RunRow, columns: dict[str, _Columns], axis: Axis) -> None:
    """Append the row's points to their keys' columns."""
    if not columns:
        return
    series = {row.series[key]["number"]: (View.in_state(row.series[key]), own) for key, own in columns.items()}
    is_plain = all(view == View() for view, _ in series.values())  # as nearly all are, and two columns then do
    stored = [getattr(ChunkRow, COLUMNS[each]) for each in ((_AXES[axis], VALUE) if is_plain else range(len(COLUMNS)))]
    query = select(ChunkRow.series, *stored).order_by(ChunkRow.series, ChunkRow.first_step)
    query = query.where(ChunkRow.run_id == row.id, is_among(ChunkRow.series, list(series)))

    def append(chunks: Iterable[Sequence[Any]]) -> None:
        for number, *data in chunks:
            view, own = series[number]
            shown = (
                data if is_plain else [each.tobytes() for each in view.of(from_chunks([data]))[[_AXES[axis], VALUE]]]
            )
            for column, more in zip(own, shown, strict=True):
                column.extend(more)

    async with metrics.database.transaction() as session:
        if sum(row.metrics[key]["points"] for key in columns) <= _BATCH_POINTS:  # a cursor costs more round trips
            append(await session.execute(query))
        else:
            async for chunks in (await session.stream(query)).partitions(_BATCH_POINTS // CHUNK_POINTS):
                append(chunks)


def _add_shaped(
    curves: Curves, job: JobBrief, rows: Sequence[RunRow], columns: dict[str, _Columns], wanted: Wanted
) -> None:
    """It empties `columns`, so that they are freed before the user's next request reads."""
    run = rows[0]
    summaries = {key: summary for row in rows for key, summary in row.metrics.items()}
    started_at = min((row.started_at for row in rows if row.started_at and row.metrics), default=0)
    for key in list(columns):
        x, values = (np.frombuffer(column, DOUBLE) for column in columns.pop(key))
        if wanted.axis == "epoch":
            x, values = by_epoch(x, values)
        elif wanted.axis == "time":
            x, values = in_order(x, values)
            x = np.round(x - started_at, 6)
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
            curves.add(heading, *reduced(x, values, wanted.points or len(x)))
