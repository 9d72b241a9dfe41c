"""Applies a part of one replica's stream to the job's runs."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncSession

from trainshed_metrics.index.chunks import add_points, purge, show, stored_points
from trainshed_metrics.index.history import histories, numbered
from trainshed_metrics.tables import RunRow
from trainshed_proto.launch import ReplicaId
from trainshed_proto.points import RUNS_PER_REPLICA, PointsRecord, PurgeRecord, Record, RunRecord
from trainshed_proto.runs import metric_key


async def record(session: AsyncSession, replica: ReplicaId, records: Iterable[Record]) -> None:
    """The caller holds the job's lock, and has recorded all of the earlier attempts."""
    query = select(RunRow).filter_by(job_id=replica.job_id, role=replica.role, index=replica.index)
    rows = list(await session.scalars(query.order_by(RunRow.attempt, RunRow.id)))
    current = {row.alias: row for row in rows if row.attempt == replica.attempt}
    before = _outline(current.values())
    points: dict[str, dict[str, list[PointsRecord]]] = defaultdict(lambda: defaultdict(list))
    for each in records:
        if isinstance(each, RunRecord):
            if each.run in current:
                current[each.run].name, current[each.run].params = each.name or current[each.run].name, each.params
            elif len(current) <= RUNS_PER_REPLICA:  # and one for its resources
                rows.append(current.setdefault(each.run, _new_row(replica, each)))
                session.add(rows[-1])
        elif each.run not in current:
            continue
        elif isinstance(each, PurgeRecord):
            await session.flush()
            await add_points(session, current[each.run], points.pop(each.run, {}))
            await purge(session, current[each.run], each.step)
        else:
            points[each.run][metric_key(each.name, each.context)].append(each)
    await session.flush()
    for alias, series in points.items():
        await add_points(session, current[alias], series)
    if _outline(current.values()) != before:
        await _join_attempts(session, rows, replica.attempt)


def _new_row(replica: ReplicaId, record: RunRecord) -> RunRow:
    row = RunRow(job_id=replica.job_id, role=replica.role, index=replica.index, attempt=replica.attempt)
    row.source, row.rank, row.folder, row.alias = record.source, record.rank, record.folder, record.run
    row.reopened, row.restored_at, row.started_at = record.reopened, record.restored_at, record.started_at
    row.name, row.params, row.metrics, row.series = record.name, record.params, {}, {}
    row.number = 0 if record.source == "resources" else None
    return row


def _outline(rows: Iterable[RunRow]) -> list[object]:
    """The facts that decide how an attempt joins the earlier ones."""
    return [(row.name, row.params, row.purged_from, len(row.series)) for row in rows]


async def _join_attempts(session: AsyncSession, rows: Sequence[RunRow], attempt: int) -> None:
    tracked = [row for row in rows if row.source != "resources"]
    stored = {row: await stored_points(session, row) for row in tracked if row.attempt < attempt}
    runs = await asyncio.to_thread(histories, rows, stored)
    numbers = numbered(runs)
    views = {(part.row, key): part.view for run in runs for key, parts in run.parts.items() for part in parts}
    for row in tracked:
        row.number = numbers.get(row)
        if row.number:
            show(row, {key: views[row, key] for key in row.series}, stored.get(row))
