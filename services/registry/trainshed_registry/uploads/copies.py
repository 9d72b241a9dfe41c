"""Copies files that lie elsewhere in the store into an upload, which then outlives them."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence

from trainshed_proto.files import CHUNK_HEADER
from trainshed_proto.limits import CHUNK_BYTES, CHUNKS_PER_REQUEST
from trainshed_registry.context import Registry
from trainshed_registry.tables import UploadRow
from trainshed_registry.uploads.assembly import assemble
from trainshed_registry.uploads.chunks import known_among, receive_pack
from trainshed_shared.artifacts.manifest import Chunk, Entry
from trainshed_shared.artifacts.reader import fetch


async def copy_to_upload(registry: Registry, owner: str, entries: Sequence[Entry]) -> UploadRow:
    """Chunks that the owner has already are not copied, so a second try goes on where the first ended."""
    for batch in _batches(entries):
        known = await known_among(registry, owner, batch)
        if missing := [chunk for checksum, chunk in batch.items() if checksum not in known]:
            await receive_pack(registry, owner, await asyncio.to_thread(_read_pack, registry, missing))

    async def files() -> AsyncIterator[Sequence[Entry]]:
        for start in range(0, len(entries), CHUNKS_PER_REQUEST):
            yield entries[start : start + CHUNKS_PER_REQUEST]

    return await assemble(registry, owner, files(), unpack=False)


def _batches(entries: Sequence[Entry]) -> Iterator[dict[str, Chunk]]:
    batch: dict[str, Chunk] = {}
    size = 0
    for chunk in (chunk for entry in entries for chunk in entry.chunks):
        if size + chunk.location.size > CHUNK_BYTES or len(batch) == CHUNKS_PER_REQUEST:
            yield batch
            batch, size = {}, 0
        batch[chunk.checksum] = chunk
        size += chunk.location.size
    yield batch


def _read_pack(registry: Registry, chunks: list[Chunk]) -> bytes:
    headers = (CHUNK_HEADER.pack(bytes.fromhex(chunk.checksum), chunk.location.size) for chunk in chunks)
    return b"".join(fetch(registry.store, (part for pair in zip(headers, chunks, strict=True) for part in pair)))
