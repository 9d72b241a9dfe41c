"""Frees the space of uploads and packs that nothing needs."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from datetime import timedelta
from typing import NoReturn

from sqlalchemy import delete, exists, func, insert, select, update
from sqlalchemy.exc import IntegrityError

from trainshed_proto.errors import StoreFullError
from trainshed_registry.context import Registry
from trainshed_registry.tables import (
    DatasetVersionRow,
    DoomedObjectRow,
    ModelVersionRow,
    PackRow,
    PinRow,
    UploadPackRow,
    UploadRow,
)
from trainshed_shared.backups import is_held
from trainshed_shared.database import notify, now
from trainshed_shared.loops import repeat

CHANNEL = "janitor"

_LONGEST_PAUSE = timedelta(minutes=10)
_IN_FLIGHT = timedelta(seconds=15)  # a chunk that arrived after its pack's row was deleted would stay for ever


async def run(registry: Registry, wake: asyncio.Event) -> NoReturn:
    """Sweep when woken, and when the next pack expires."""
    pause = _LONGEST_PAUSE

    async def step() -> None:
        nonlocal pause
        began = now()
        await sweep(registry)
        async with registry.database.transaction() as session:
            expiry = await session.scalar(select(func.min(PackRow.keep_until)).where(PackRow.keep_until > began))
        pause = min(expiry - began, _LONGEST_PAUSE) if expiry else _LONGEST_PAUSE

    await repeat(step, every=lambda: max(pause.total_seconds(), 1), wake=wake)


@contextlib.asynccontextmanager
async def dropping_unfinished_uploads_if_full(registry: Registry) -> AsyncIterator[None]:
    """None of them can go on, and nobody could delete them. They would keep the store full for a day."""
    try:
        yield
    except StoreFullError as error:
        async with registry.database.transaction() as session:
            soon = now() + _IN_FLIGHT
            await session.execute(update(PackRow).where(PackRow.keep_until > soon).values(keep_until=soon))
            notify(session, CHANNEL)
        raise StoreFullError("The store is full. Delete jobs, datasets or models, and try again.") from error


async def sweep(registry: Registry) -> None:
    # The foreign keys settle a race with somebody who has just begun to use one of these.
    with contextlib.suppress(IntegrityError):
        await _drop_unused_rows(registry)
    while await _delete_doomed_objects(registry):
        pass


async def _drop_unused_rows(registry: Registry) -> None:
    uploads = delete(UploadRow).where(
        UploadRow.keep_until <= now(),
        ~exists().where(PinRow.upload == UploadRow.id),
        ~exists().where(DatasetVersionRow.upload_id == UploadRow.id),
        ~exists().where(ModelVersionRow.code_id == UploadRow.id),
        ~exists().where(ModelVersionRow.weights_id == UploadRow.id),
    )
    packs = delete(PackRow).where(PackRow.keep_until <= now(), ~exists().where(UploadPackRow.pack == PackRow.key))
    async with registry.database.transaction() as session:
        manifests = list(await session.scalars(uploads.returning(UploadRow.manifest)))
        if keys := [*manifests, *await session.scalars(packs.returning(PackRow.key))]:
            await session.execute(insert(DoomedObjectRow), [{"key": key} for key in keys])


async def _delete_doomed_objects(registry: Registry) -> bool:
    async with registry.database.transaction() as session:
        keys = list(await session.scalars(select(DoomedObjectRow.key).limit(1000)))
        if await is_held(session, "objects"):
            return False
    if keys:
        await asyncio.to_thread(registry.store.delete, keys)
        async with registry.database.transaction() as session:
            await session.execute(delete(DoomedObjectRow).where(DoomedObjectRow.key.in_(keys)))
    return bool(keys)
