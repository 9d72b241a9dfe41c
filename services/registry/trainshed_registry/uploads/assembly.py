"""Makes an upload out of a manifest and pieces that have arrived."""

import asyncio
import contextlib
import io
import secrets
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence

from sqlalchemy import Text, any_, cast, select, update
from sqlalchemy.dialects.postgresql import ARRAY, insert
from sqlalchemy.exc import IntegrityError

from trainshed_proto import limits
from trainshed_proto.errors import BadInputError, ConflictError, TooLargeError
from trainshed_proto.files import FileInfo, StoredTree, archive_kind
from trainshed_proto.units import format_size
from trainshed_registry.context import Registry
from trainshed_registry.tables import PackRow, UploadPackRow, UploadRow
from trainshed_registry.uploads.pieces import KEEP_UNUSED, MISSING, expired, forget, locate
from trainshed_shared import archives
from trainshed_shared.database import now
from trainshed_shared.trees.manifest import Entry, Location, ManifestBuilder
from trainshed_shared.trees.reading import StoredFile

_BATCHES_AHEAD = 2

Batch = Sequence[FileInfo | Entry]


async def assemble(registry: Registry, owner: str, batches: AsyncIterator[Batch], *, unpack: bool) -> UploadRow:
    """With `unpack`, an upload of one zip or tar is checked as an archive, and jobs will see its contents."""
    manifest, last = ManifestBuilder(), None
    async with contextlib.aclosing(_located(registry, owner, batches)) as located:
        async for batch, known in located:
            for file in batch:
                locations = _locations_of(file, known)
                last = Entry(file.path, file.type, file.size, file.executable, file.target, file.checksums, locations)
                manifest.add(last)
            _check_limits(manifest)
    if last is None:
        raise BadInputError("The upload holds no file.")
    archive = archive_kind(last.path) if unpack and manifest.entries == 1 and last.type == "file" else None
    upload_id = f"u-{secrets.token_hex(10)}"
    tree = manifest.describe(f"registry/manifests/{upload_id}", archive)
    if existing := await _renew(registry, owner, tree):
        return existing
    files, size = tree.files, tree.size
    if archive:
        source = io.BufferedReader(StoredFile(registry.store, last))
        files, size = await asyncio.to_thread(archives.measure, source, archive, last.size)
    await asyncio.to_thread(registry.store.put, tree.manifest, manifest.content())
    row = UploadRow(
        id=upload_id,
        owner=owner,
        **tree.model_dump(),
        unpacked_files=files,
        unpacked_size=size,
        keep_until=now() + KEEP_UNUSED,
    )
    try:
        await _record(registry, row, list(manifest.objects))
    except IntegrityError:
        await asyncio.to_thread(registry.store.delete, [tree.manifest])
        if twin := await _renew(registry, owner, tree):
            return twin
        async with registry.database.autocommit() as session:
            await forget(session, manifest.objects)  # the janitor of an older registry would have left them
        raise expired() from None
    return row


async def _located(
    registry: Registry, owner: str, batches: AsyncIterator[Batch]
) -> AsyncGenerator[tuple[Batch, dict[str, Location]], None]:
    """It reads a few batches ahead, so that the database searches while we work."""
    asked = deque[tuple[Batch, asyncio.Task[dict[str, Location]]]]()

    async def oldest() -> tuple[Batch, dict[str, Location]]:
        batch, search = asked.popleft()
        return batch, await search

    try:
        async for batch in batches:
            checksums = [checksum for file in batch for checksum in file.checksums]
            asked.append((batch, asyncio.create_task(locate(registry, owner, checksums))))
            if len(asked) > _BATCHES_AHEAD:
                yield await oldest()
        while asked:
            yield await oldest()
    finally:
        await asyncio.gather(*(search for _, search in asked), return_exceptions=True)


def _locations_of(file: FileInfo | Entry, known: Mapping[str, Location]) -> list[Location]:
    locations, left = [], file.size
    for checksum in file.checksums:
        if not (location := known.get(checksum)):
            raise ConflictError(f"A piece of {file.path!r} has not arrived. Send it first.", code=MISSING)
        if location.size != min(left, limits.PIECE_BYTES):
            raise BadInputError(f"The pieces of {file.path!r} do not add up to its size.")
        locations.append(location)
        left -= location.size
    return locations


def _check_limits(manifest: ManifestBuilder) -> None:
    if manifest.entries > limits.UPLOAD_FILES or manifest.size > limits.UPLOAD_BYTES:
        raise TooLargeError(
            f"An upload holds at most {limits.UPLOAD_FILES:,} files and {format_size(limits.UPLOAD_BYTES)}. Split it."
        )


async def _renew(registry: Registry, owner: str, tree: StoredTree) -> UploadRow | None:
    same = update(UploadRow).where(UploadRow.owner == owner, UploadRow.digest == tree.digest)
    async with registry.database.transaction() as session:
        return await session.scalar(same.values(keep_until=now() + KEEP_UNUSED).returning(UploadRow))


async def _record(registry: Registry, row: UploadRow, packs: list[str]) -> None:
    async with registry.database.transaction() as session:
        session.add(row)
        await session.flush()
        if packs:
            await session.execute(insert(UploadPackRow), [{"upload": row.id, "pack": pack} for pack in packs])
            # From here on the upload keeps them, so they can go as soon as it does.
            fresh = select(PackRow.key).where(PackRow.key == any_(cast(packs, ARRAY(Text))), PackRow.keep_until > now())
            await session.execute(update(PackRow).where(PackRow.key.in_(fresh)).values(keep_until=now()))
