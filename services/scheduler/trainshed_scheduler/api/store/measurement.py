"""Keeps the table `store_usage` up to date. Only the folders that may have changed are listed again."""

import asyncio
import logging
from collections import Counter
from datetime import datetime
from typing import NamedTuple, NoReturn

import httpx
from sqlalchemy import delete, exists, func, or_, select, true, union_all, update
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncSession

from trainshed_proto.errors import TrainshedError
from trainshed_proto.launch import job_prefix
from trainshed_proto.store_usage import STORE_USAGE_PATH, StoreKind, UploadSizes
from trainshed_proto.tuning import compiled_prefix
from trainshed_scheduler.api.context import Scheduler
from trainshed_scheduler.state.deletion import free_space
from trainshed_scheduler.state.tables import AttemptRow, JobRow, StoreQuotaRow, StoreUsageRow, WorkspaceRow
from trainshed_shared.database import now
from trainshed_shared.identity import Caller
from trainshed_shared.loops import repeat
from trainshed_shared.store import BlobStore

log = logging.getLogger(__name__)

USER_HOLDER = "user:"  # and a name: the holder of what belongs to no job
_SECONDS, _SECONDS_WITH_QUOTAS = 600, 60
_KINDS: dict[str, StoreKind] = {"log": "logs", "points": "curves", "aim": "curves"}  # by a replica's folder


class _Holder(NamedTuple):
    id: str
    owner: str
    project: str | None


async def keep_measuring(scheduler: Scheduler, wake: asyncio.Event) -> NoReturn:
    has_quotas = False

    async def step() -> None:
        nonlocal has_quotas
        async with scheduler.database.transaction() as session:
            has_quotas = bool(await session.scalar(select(exists().select_from(StoreQuotaRow))))
        try:
            await _measure(scheduler)
        except (TrainshedError, httpx.HTTPStatusError) as error:
            log.warning("The store could not be measured: %s", error)

    await repeat(step, every=lambda: _SECONDS_WITH_QUOTAS if has_quotas else _SECONDS, wake=wake)


async def measure(scheduler: Scheduler, *, user: str | None = None, project: str | None = None) -> None:
    """What one user has, or one project, or else everybody, without what they have just deleted.

    It reads all the registry's chunks, so requests take turns: many at once would use up its connections.
    """

    async def step() -> None:
        await free_space(scheduler.database, scheduler.store)
        await _measure(scheduler, user, project)

    await scheduler.measurements.run((user, project), step)


async def _measure(scheduler: Scheduler, user: str | None = None, project: str | None = None) -> None:
    async with scheduler.database.transaction() as session:
        holders = await _changed(session, user, project)
    for holder in holders:
        began = now()
        async with scheduler.database.transaction() as session:
            await _add_row(session, holder)  # first, so that the janitor can mark it during the listing
        sizes = await asyncio.to_thread(_sizes_of, scheduler.store, holder.id)
        async with scheduler.database.transaction() as session:
            await _record(session, holder, sizes, began)
    if not project:
        await _measure_users(scheduler, user)


async def _changed(session: AsyncSession, user: str | None, project: str | None) -> list[_Holder]:
    row = StoreUsageRow
    has_written = exists().where(
        AttemptRow.job_id == JobRow.id,
        or_(AttemptRow.finished_at.is_(None), row.measured_at.is_(None), AttemptRow.finished_at >= row.measured_at),
    )
    jobs = select(JobRow.id, func.coalesce(JobRow.heir, JobRow.owner).label("owner"), JobRow.project)
    homes = (
        select(WorkspaceRow.id, WorkspaceRow.owner, JobRow.project)
        .join(JobRow)
        .where(WorkspaceRow.saved_at.is_not(None))
    )
    found = union_all(
        jobs.outerjoin(row, row.holder == JobRow.id).where(has_written),
        homes.where(~exists().where(row.holder == WorkspaceRow.id, row.measured_at > WorkspaceRow.saved_at)),
        select(row.holder, row.owner, row.project).where(
            row.measured_at.is_(None) | (row.cleaned_at >= row.measured_at)
        ),
    ).subquery()
    whose = found.c.owner == user if user else found.c.project == project if project else true()
    return list(map(_Holder._make, await session.execute(select(found).where(whose).distinct())))


def _sizes_of(store: BlobStore, holder: str) -> Counter[StoreKind]:
    """A replica's keys are like jobs/ID/ATTEMPT/REPLICA/FOLDER/NAME."""
    sizes = Counter[StoreKind]()
    for key, size, _ in store.listing(f"{job_prefix(holder)}/"):
        folder = "".join(key.split("/")[4:5])
        sizes["workspaces" if holder.startswith("w") else _KINDS.get(folder, "outputs")] += size
    return sizes


async def _measure_users(scheduler: Scheduler, user: str | None) -> None:
    began, path = now(), f"{STORE_USAGE_PATH}?user={user}" if user else STORE_USAGE_PATH
    answer = await scheduler.registry.call(Caller("scheduler"), "GET", path, slow=True)
    uploads = UploadSizes.model_validate_json(answer).users
    async with scheduler.database.transaction() as session:
        known = [user] if user else list(await session.scalars(select(StoreUsageRow.owner).distinct()))
    for name in {*uploads, *known}:
        sizes = Counter(uploads.get(name, {}))
        caches = await asyncio.to_thread(scheduler.store.sizes, compiled_prefix(name))
        sizes["compile_caches"] = sum(caches.values())
        async with scheduler.database.transaction() as session:
            await _add_row(session, holder := _Holder(USER_HOLDER + name, name, None))
            await _record(session, holder, sizes, began)


async def _record(session: AsyncSession, holder: _Holder, sizes: Counter[StoreKind], began: datetime) -> None:
    """Of two measurements that overlap, the later one stands. A job keeps its row, so that it is not listed again."""
    row = StoreUsageRow
    older = update(row).filter_by(holder=holder.id).where(row.measured_at.is_(None) | (row.measured_at < began))
    heir = select(JobRow.heir).filter_by(id=holder.id).scalar_subquery()  # it may have been named during the listing
    values = {"sizes": dict(+sizes), "measured_at": began, "project": holder.project}
    await session.execute(older.values(**values, owner=func.coalesce(heir, row.owner)))
    if not sizes.total():
        await session.execute(delete(row).filter_by(holder=holder.id).where(~exists().where(JobRow.id == holder.id)))


async def _add_row(session: AsyncSession, holder: _Holder) -> None:
    creation = insert(StoreUsageRow).values(holder=holder.id, owner=holder.owner, project=holder.project, sizes={})
    await session.execute(creation.on_conflict_do_nothing())
