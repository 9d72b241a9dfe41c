"""Receiving chunks, and finding those that a user has already sent."""

import asyncio
import hashlib
import uuid
from collections.abc import Iterable
from datetime import timedelta
from operator import attrgetter

from sqlalchemy import ColumnElement, Integer, Text, any_, cast, func, literal, select
from sqlalchemy.dialects.postgresql import ARRAY, insert
from sqlalchemy.exc import IntegrityError

from trainshed_proto.errors import BadInputError, ConflictError
from trainshed_proto.files import CHUNK_HEADER
from trainshed_proto.limits import CHUNK_BYTES, CHUNKS_PER_REQUEST
from trainshed_registry.context import Registry
from trainshed_registry.janitor import dropping_unfinished_uploads_if_full
from trainshed_registry.tables import ChunkRow, PackRow
from trainshed_shared.artifacts.manifest import Chunk, Location
from trainshed_shared.database import now

# How long an interrupted transfer can be resumed, and an upload can wait for its job or dataset.
KEEP_UNUSED = timedelta(days=1)
PACKS = "registry/packs/"
MISSING = "missing_pieces"  # the error's code


def expired() -> ConflictError:
    return ConflictError("Some pieces expired during the upload. Send them again.", code=MISSING)


async def known_among(registry: Registry, owner: str, checksums: Iterable[str]) -> set[str]:
    async with registry.database.transaction() as session:
        return set(await session.scalars(select(ChunkRow.checksum).where(_among(owner, checksums))))


async def locate(registry: Registry, owner: str, checksums: Iterable[str]) -> dict[str, Location]:
    query = select(ChunkRow.checksum, ChunkRow.pack, ChunkRow.offset, ChunkRow.size).where(_among(owner, checksums))
    async with registry.database.transaction() as session:
        rows = await session.execute(query)
    return {checksum: Location(pack, offset, size) for checksum, pack, offset, size in rows}


async def receive_pack(registry: Registry, owner: str, pack: bytes) -> None:
    key = _new_key()
    chunks = await asyncio.to_thread(_check_pack, key, pack)
    if len(chunks) == 1:  # without its header, it can be fetched directly
        pack = pack[CHUNK_HEADER.size :]
        chunks = [Chunk(chunks[0].checksum, Location(key, 0, len(pack)))]
    await _keep(registry, owner, key, pack, chunks)


async def receive_chunk(registry: Registry, owner: str, data: bytes) -> str:
    """Returns the chunk's checksum."""
    checksum = await asyncio.to_thread(lambda: hashlib.sha256(data).hexdigest())
    if not await known_among(registry, owner, [checksum]):
        key = _new_key()
        await _keep(registry, owner, key, data, [Chunk(checksum, Location(key, 0, len(data)))])
    return checksum


async def expect_packs(registry: Registry, keys: Iterable[str]) -> None:
    """Add the packs' rows before their objects exist, so that the janitor finds the objects even after a crash."""
    async with registry.database.transaction() as session:
        session.add_all(PackRow(key=key, keep_until=now() + KEEP_UNUSED) for key in keys)


async def remember(registry: Registry, owner: str, chunks: Iterable[Chunk]) -> None:
    ordered = sorted(chunks, key=attrgetter("checksum"))  # one order for all, so that two packs cannot deadlock
    columns = {
        "checksum": cast([chunk.checksum for chunk in ordered], ARRAY(Text)),
        "pack": cast([chunk.location.key for chunk in ordered], ARRAY(Text)),
        "offset": cast([chunk.location.offset for chunk in ordered], ARRAY(Integer)),
        "size": cast([chunk.location.size for chunk in ordered], ARRAY(Integer)),
    }
    rows = select(literal(owner), *map(func.unnest, columns.values()))
    try:
        async with registry.database.transaction() as session:
            await session.execute(insert(ChunkRow).from_select(["owner", *columns], rows).on_conflict_do_nothing())
    except IntegrityError:  # the janitor has deleted a pack
        raise expired() from None


def _among(owner: str, checksums: Iterable[str]) -> ColumnElement[bool]:
    return (ChunkRow.owner == owner) & (ChunkRow.checksum == any_(cast(list(checksums), ARRAY(Text))))


def _new_key() -> str:
    return PACKS + uuid.uuid4().hex


def _check_pack(key: str, pack: bytes) -> list[Chunk]:
    chunks, offset, view = list[Chunk](), 0, memoryview(pack)
    while offset + CHUNK_HEADER.size <= len(pack) and len(chunks) < CHUNKS_PER_REQUEST:
        digest, size = CHUNK_HEADER.unpack_from(pack, offset)
        offset += CHUNK_HEADER.size
        if not 0 < size <= CHUNK_BYTES or hashlib.sha256(view[offset : offset + size]).digest() != digest:
            raise BadInputError(
                f"Piece {len(chunks) + 1} does not match its checksum. Send it again.", code="bad_checksum"
            )
        chunks.append(Chunk(digest.hex(), Location(key, offset, size)))
        offset += size
    if offset != len(pack) or not chunks:
        raise BadInputError(f"A pack is 1 to {CHUNKS_PER_REQUEST:,} whole pieces, and nothing else.")
    return chunks


async def _keep(registry: Registry, owner: str, key: str, data: bytes, chunks: list[Chunk]) -> None:
    await expect_packs(registry, [key])
    async with dropping_unfinished_uploads_if_full(registry):
        await asyncio.to_thread(registry.store.put, key, data)
    await remember(registry, owner, chunks)
