"""Adds points to a run's series in the database, with a few statements for any number of series."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, delete, func, insert, literal, select, tuple_
from sqlalchemy.dialects.postgresql import ARRAY, BIGINT
from sqlalchemy.ext.asyncio import AsyncSession

from trainshed_metrics.index.series import (
    CHUNK_POINTS,
    COLUMNS,
    DOUBLE,
    STEP,
    TIME,
    VALUE,
    Points,
    View,
    chunks_to_keep,
    from_chunks,
    merged,
    points_of,
)
from trainshed_metrics.tables import ChunkRow, RunRow, is_among
from trainshed_proto.points import SERIES_PER_RUN, PointsRecord
from trainshed_proto.runs import MetricSummary, spelt

_DATA = [getattr(ChunkRow, column) for column in COLUMNS]
_OUTLINE = (ChunkRow.series, ChunkRow.first_step, ChunkRow.last_step, ChunkRow.size, ChunkRow.low, ChunkRow.high)


@dataclass(frozen=True)
class _Arrival:
    key: str
    number: int
    points: Points
    purged_from: float = np.inf  # the stored points from this step on are deleted


async def add_points(session: AsyncSession, run: RunRow, records: Mapping[str, Sequence[PointsRecord]]) -> None:
    """`records` are by the metric's key."""
    if new_keys := [key for key in records if key not in run.series][: SERIES_PER_RUN - len(run.series)]:
        states = {key: _new_state(number, records[key][0]) for number, key in enumerate(new_keys, len(run.series))}
        run.series = run.series | states
    known = {key: own for key, own in records.items() if key in run.series}
    if arrivals := [_Arrival(key, run.series[key]["number"], points_of(own)) for key, own in known.items()]:
        await _write(session, run, arrivals)
        run.started_at = min(run.started_at or np.inf, *(float(each.points[TIME].min()) for each in arrivals))


async def purge(session: AsyncSession, run: RunRow, step: int) -> None:
    run.purged_from = step if run.purged_from is None else min(step, run.purged_from)
    await _write(session, run, [_Arrival(key, run.series[key]["number"], from_chunks([]), step) for key in run.metrics])


async def stored_points(session: AsyncSession, run: RunRow) -> dict[str, Points]:
    chunks = defaultdict(list)
    query = select(ChunkRow.series, *_DATA).filter_by(run_id=run.id).order_by(ChunkRow.first_step)
    for number, *data in await session.execute(query):
        chunks[number].append(data)
    return {key: from_chunks(chunks[state["number"]]) for key, state in run.series.items()}


def show(run: RunRow, views: Mapping[str, View], stored: Mapping[str, Points] | None) -> None:
    """Apply new views to a run's series, and update their summaries. Without `stored`, only the shifts have changed."""
    states, summaries = dict(run.series), dict(run.metrics)
    for key, view in views.items():
        if view == (old := View.in_state(states[key])):
            continue
        summary = summaries.pop(key, None)
        states[key] = _named(run, key) | {"view": list(map(spelt, view))}
        if stored is None and summary:
            summaries[key] = summary | {"step": summary["step"] + int(view.shift - old.shift)}
        elif stored and (points := view.of(stored[key])).size:
            summaries[key] = _summary(states[key], [], points, 0)
    run.series, run.metrics = states, {key: summaries[key] for key in states if key in summaries}


def _new_state(number: int, first: PointsRecord) -> dict[str, Any]:
    epoch = first.epochs[0] if first.epochs[0] is not None and np.isfinite(first.epochs[0]) else None
    start = [first.steps[0], epoch, first.counted]
    return {"number": number, "name": first.name, "context": first.context, "start": start}


def _named(run: RunRow, key: str) -> dict[str, Any]:
    """A series' state with its name and context, which an older index holds only in the summary."""
    summary = run.metrics.get(key, {})
    return {field: summary[field] for field in ("name", "context") if summary} | dict(run.series[key])


async def _write(session: AsyncSession, run: RunRow, arrivals: Sequence[_Arrival]) -> None:
    kept, replaced = await _divide_chunks(session, run, arrivals)
    taken = await _take_out(session, run, replaced)
    rows, summaries, states = [], dict(run.metrics), {}
    for arrival in arrivals:
        old, state = from_chunks(taken[arrival.number]), _named(run, arrival.key)
        points = merged(old[:, old[STEP] < arrival.purged_from], arrival.points)
        if points.size:
            rows += [{"run_id": run.id, "series": arrival.number, **chunk} for chunk in _chunks_of(points)]
            summaries[arrival.key] = _summary(state, kept[arrival.number], points, View.in_state(state).shift)
        else:
            del summaries[arrival.key]
            states[arrival.key] = state
    if rows:
        await session.execute(insert(ChunkRow), rows)
    run.series, run.metrics = run.series | states, summaries


async def _divide_chunks(
    session: AsyncSession, run: RunRow, arrivals: Sequence[_Arrival]
) -> tuple[dict[int, list[Any]], list[Any]]:
    """Split the outlines of the stored chunks into those that stay, by series, and those that must be rewritten."""
    of_these = is_among(ChunkRow.series, [arrival.number for arrival in arrivals])
    query = select(*_OUTLINE).where(ChunkRow.run_id == run.id, of_these).order_by(ChunkRow.first_step)
    kept, replaced = defaultdict(list), []
    for outline in await session.execute(query):
        kept[outline.series].append(outline)
    for arrival in arrivals:
        chunks, first_step = kept[arrival.number], arrival.points[STEP].min(initial=arrival.purged_from)
        count = chunks_to_keep([(each.last_step, each.size) for each in chunks], first_step, arrival.points.shape[1])
        if count and not arrival.points.size:  # the summary needs the last point that stays
            count -= 1
        replaced += chunks[count:]
        del chunks[count:]
    return kept, replaced


async def _take_out(session: AsyncSession, run: RunRow, outlines: Sequence[Any]) -> dict[int, list[Sequence[bytes]]]:
    taken: dict[int, list[Sequence[bytes]]] = defaultdict(list)
    if outlines:
        removal = delete(ChunkRow).where(ChunkRow.run_id == run.id, _among(outlines))
        for number, *data in await session.execute(removal.returning(ChunkRow.series, *_DATA)):
            taken[number].append(data)
    return taken


def _among(chunks: Sequence[Any]) -> ColumnElement[bool]:
    """The condition that matches these chunks. It uses two arrays, since a statement's parameters are limited."""
    columns = (literal([chunk[place] for chunk in chunks], ARRAY(BIGINT)) for place in (0, 1))
    return tuple_(ChunkRow.series, ChunkRow.first_step).in_(select(*map(func.unnest, columns)))


def _chunks_of(points: Points) -> list[dict[str, object]]:
    return [
        {
            "first_step": int(part[STEP, 0]),
            "last_step": int(part[STEP, -1]),
            "size": part.shape[1],
            "low": float(np.fmin.reduce(part[VALUE])),
            "high": float(np.fmax.reduce(part[VALUE])),
            **{column: row.astype(DOUBLE).tobytes() for column, row in zip(COLUMNS, part, strict=True)},
        }
        for part in np.hsplit(points, range(CHUNK_POINTS, points.shape[1], CHUNK_POINTS))
    ]


def _summary(state: Mapping[str, Any], kept: Sequence[Any], rest: Points, shift: float) -> dict[str, Any]:
    return MetricSummary(
        name=state["name"],
        context=state["context"],
        last=rest[VALUE, -1],
        min=np.fmin.reduce([np.fmin.reduce(rest[VALUE]), *(chunk.low for chunk in kept)]),
        max=np.fmax.reduce([np.fmax.reduce(rest[VALUE]), *(chunk.high for chunk in kept)]),
        step=int(rest[STEP, -1] + shift),
        points=rest.shape[1] + sum(chunk.size for chunk in kept),
    ).model_dump(mode="json")
