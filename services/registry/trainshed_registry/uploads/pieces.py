"""Receiving pieces, and finding those that a user has already sent."""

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
from trainshed_proto.files import PIECE_HEADER
from trainshed_proto.limits import PIECE_BYTES, PIECES_PER_REQUEST
from trainshed_registry.context import Registry
from trainshed_registry.tables import PackRow, PieceRow
from trainshed_shared.database import now
from trainshed_shared.trees.manifest import Location, Piece

# How long an interrupted transfer can be resumed, and an upload can wait for its job or dataset.
KEEP_UNUSED = timedelta(days=1)
PACKS = "registry/packs/"
MISSING = "missing_pieces"  # the error's code


def expired() -> ConflictError:
    return ConflictError("Some pieces expired during the upload. Send them again.", code=MISSING)


async def known_among(registry: Registry, owner: str, checksums: Iterable[str]) -> set[str]:
    async with registry.database.transaction() as session:
        return set(await session.scalars(select(PieceRow.checksum).where(_among(owner, checksums))))


async def locate(registry: Registry, owner: str, checksums: Iterable[str]) -> dict[str, Location]:
    query = select(PieceRow.checksum, PieceRow.pack, PieceRow.offset, PieceRow.size).where(_among(owner, checksums))
    async with registry.database.transaction() as session:
        rows = await session.execute(query)
    return {checksum: Location(pack, offset, size) for checksum, pack, offset, size in rows}


async def receive_pack(registry: Registry, owner: str, pack: bytes) -> None:
    key = _new_key()
    pieces = await asyncio.to_thread(_check_pack, key, pack)
    if len(pieces) == 1:  # without its header, it can be fetched directly
        pack = pack[PIECE_HEADER.size :]
        pieces = [Piece(pieces[0].checksum, Location(key, 0, len(pack)))]
    await _keep(registry, owner, key, pack, pieces)


async def receive_piece(registry: Registry, owner: str, data: bytes) -> str:
    """Returns the piece's checksum."""
    checksum = await asyncio.to_thread(lambda: hashlib.sha256(data).hexdigest())
    if not await known_among(registry, owner, [checksum]):
        key = _new_key()
        await _keep(registry, owner, key, data, [Piece(checksum, Location(key, 0, len(data)))])
    return checksum


async def expect_packs(registry: Registry, keys: Iterable[str]) -> None:
    """Their rows come first, so that the janitor finds the objects even if we die before they are whole."""
    async with registry.database.transaction() as session:
        session.add_all(PackRow(key=key, keep_until=now() + KEEP_UNUSED) for key in keys)


async def remember(registry: Registry, owner: str, pieces: Iterable[Piece]) -> None:
    ordered = sorted(pieces, key=attrgetter("checksum"))  # one order for all, so that two packs cannot deadlock
    columns = {
        "checksum": cast([piece.checksum for piece in ordered], ARRAY(Text)),
        "pack": cast([piece.location.key for piece in ordered], ARRAY(Text)),
        "offset": cast([piece.location.offset for piece in ordered], ARRAY(Integer)),
        "size": cast([piece.location.size for piece in ordered], ARRAY(Integer)),
    }
    rows = select(literal(owner), *map(func.unnest, columns.values()))
    try:
        async with registry.database.transaction() as session:
            await session.execute(insert(PieceRow).from_select(["owner", *columns], rows).on_conflict_do_nothing())
    except IntegrityError:  # the janitor has deleted a pack
        raise expired() from None


def _among(owner: str, checksums: Iterable[str]) -> ColumnElement[bool]:
    return (PieceRow.owner == owner) & (PieceRow.checksum == any_(cast(list(checksums), ARRAY(Text))))


def _new_key() -> str:
    return PACKS + uuid.uuid4().hex


def _check_pack(key: str, pack: bytes) -> list[Piece]:
    pieces, offset, view = list[Piece](), 0, memoryview(pack)
    while offset + PIECE_HEADER.size <= len(pack) and len(pieces) < PIECES_PER_REQUEST:
        digest, size = PIECE_HEADER.unpack_from(pack, offset)
        offset += PIECE_HEADER.size
        if not 0 < size <= PIECE_BYTES or hashlib.sha256(view[offset : offset + size]).digest() != digest:
            raise BadInputError(
                f"Piece {len(pieces) + 1} does not match its checksum. Send it again.", code="bad_checksum"
            )
        pieces.append(Piece(digest.hex(), Location(key, offset, size)))
        offset += size
    if offset != len(pack) or not pieces:
        raise BadInputError(f"A pack is 1 to {PIECES_PER_REQUEST:,} whole pieces, and nothing else.")
    return pieces


async def _keep(registry: Registry, owner: str, key: str, data: bytes, pieces: list[Piece]) -> None:
    await expect_packs(registry, [key])
    await asyncio.to_thread(registry.store.put, key, data)
    await remember(registry, owner, pieces)
