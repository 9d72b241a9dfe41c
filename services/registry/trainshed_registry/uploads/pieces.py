"""Receiving pieces, and finding those that a user has already sent."""

import asyncio
import hashlib
import uuid
from collections.abc import Iterable, Sequence
from datetime import timedelta
from operator import attrgetter
from typing import Any

from sqlalchemy import Cast, Integer, Text, any_, bindparam, cast, delete, exists, func, select
from sqlalchemy.dialects.postgresql import ARRAY, insert
from sqlalchemy.ext.asyncio import AsyncSession

from trainshed_proto.errors import BadInputError, ConflictError
from trainshed_proto.files import PIECE_HEADER
from trainshed_proto.limits import PIECE_BYTES, PIECES_PER_REQUEST
from trainshed_registry.context import Registry
from trainshed_registry.tables import PackRow, PieceRow
from trainshed_shared.database import now, run
from trainshed_shared.trees.manifest import Location, Piece

# How long an interrupted transfer can be resumed, and an upload can wait for its job or dataset.
KEEP_UNUSED = timedelta(days=1)
PACKS = "registry/packs/"
MISSING = "missing_pieces"  # the error's code


def _array(name: str, kind: type[Text | Integer]) -> Cast[Sequence[Any]]:
    """Given as one text with commas. The driver would spend more on a list than PostgreSQL does on the rows."""
    return cast(func.string_to_array(bindparam(name, type_=Text), ","), ARRAY(kind))


_KNOWN = (PieceRow.owner == bindparam("owner"), PieceRow.checksum == any_(_array("checksums", Text)))
_FIND = select(PieceRow.checksum).where(*_KNOWN)
_LOCATE = select(PieceRow.checksum, PieceRow.pack, PieceRow.offset, PieceRow.size).where(*_KNOWN)
_HOLD = select(PackRow.key).where(PackRow.key == any_(_array("keys", Text))).with_for_update(read=True, key_share=True)
_COLUMNS: dict[str, type[Text | Integer]] = {"checksum": Text, "pack": Text, "offset": Integer, "size": Integer}
_NEW = select(bindparam("owner", type_=Text), *(func.unnest(_array(*column)) for column in _COLUMNS.items()))
_REMEMBER = insert(PieceRow).from_select(["owner", *_COLUMNS], _NEW).on_conflict_do_nothing()
_FORGET = delete(PieceRow).where(
    PieceRow.pack == any_(_array("keys", Text)), ~exists().where(PackRow.key == PieceRow.pack)
)


def expired() -> ConflictError:
    return ConflictError("Some pieces expired during the upload. Send them again.", code=MISSING)


async def known_among(registry: Registry, owner: str, checksums: Iterable[str]) -> set[str]:
    async with registry.database.autocommit() as session:
        return set((await run(session, _FIND, owner=owner, checksums=",".join(checksums))).scalars().all())


async def locate(registry: Registry, owner: str, checksums: Iterable[str]) -> dict[str, Location]:
    async with registry.database.autocommit() as session:
        rows = await run(session, _LOCATE, owner=owner, checksums=",".join(checksums))
    return {checksum: Location(pack, offset, size) for checksum, pack, offset, size in rows.all()}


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
        "checksum": ",".join([piece.checksum for piece in ordered]),
        "pack": ",".join([piece.location.key for piece in ordered]),
        "offset": ",".join([str(piece.location.offset) for piece in ordered]),
        "size": ",".join([str(piece.location.size) for piece in ordered]),
    }
    packs = {piece.location.key for piece in ordered}
    async with registry.database.transaction() as session:
        if len((await run(session, _HOLD, keys=",".join(packs))).all()) < len(packs):  # against the janitor
            raise expired()
        await run(session, _REMEMBER, owner=owner, **columns)


async def forget(session: AsyncSession, packs: Iterable[str]) -> None:
    """The pieces in those of the packs that are gone."""
    await run(session, _FORGET, keys=",".join(packs))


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
