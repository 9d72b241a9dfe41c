"""Frees the space of uploads and packs that nothing needs."""

import asyncio
import contextlib

from sqlalchemy import delete, exists, insert, select
from sqlalchemy.exc import IntegrityError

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
from trainshed_shared.database import now

CHANNEL = "janitor"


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
