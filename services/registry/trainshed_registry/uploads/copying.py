"""Copies files that lie elsewhere in the store into an upload, which then outlives them."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence

from trainshed_proto.files import PIECE_HEADER
from trainshed_proto.limits import PIECE_BYTES, PIECES_PER_REQUEST
from trainshed_registry.context import Registry
from trainshed_registry.tables import UploadRow
from trainshed_registry.uploads.assembly import assemble
from trainshed_registry.uploads.pieces import known_among, receive_pack
from trainshed_shared.trees.manifest import Entry, Piece
from trainshed_shared.trees.reading import fetch


async def copy_to_upload(registry: Registry, owner: str, entries: Sequence[Entry]) -> UploadRow:
    """Pieces that the owner has already are not copied, so a second try goes on where the first ended."""
    for batch in _batches(entries):
        known = await known_among(registry, owner, batch)
        if missing := [piece for checksum, piece in batch.items() if checksum not in known]:
            await receive_pack(registry, owner, await asyncio.to_thread(_read_pack, registry, missing))

    async def files() -> AsyncIterator[Sequence[Entry]]:
        for start in range(0, len(entries), PIECES_PER_REQUEST):
            yield entries[start : start + PIECES_PER_REQUEST]

    return await assemble(registry, owner, files(), unpack=False)


def _batches(entries: Sequence[Entry]) -> Iterator[dict[str, Piece]]:
    batch: dict[str, Piece] = {}
    size = 0
    for piece in (piece for entry in entries for piece in entry.pieces):
        if size + piece.location.size > PIECE_BYTES or len(batch) == PIECES_PER_REQUEST:
            yield batch
            batch, size = {}, 0
        batch[piece.checksum] = piece
        size += piece.location.size
    yield batch


def _read_pack(registry: Registry, pieces: list[Piece]) -> bytes:
    headers = (PIECE_HEADER.pack(bytes.fromhex(piece.checksum), piece.location.size) for piece in pieces)
    return b"".join(fetch(registry.store, (part for pair in zip(headers, pieces, strict=True) for part in pair)))
