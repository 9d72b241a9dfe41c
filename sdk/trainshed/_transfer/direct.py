"""Large files, straight to and from the store. What does not get through this way is left to the gateway."""

import asyncio
import contextlib
import functools
import logging
import mmap
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from trainshed._transfer.partial_files import checksum_of, write_aligned_chunk
from trainshed._transfer.progress import Meter
from trainshed._transfer.store import Store, StoreError, Stretch
from trainshed._transfer.workers import each_in_parallel
from trainshed._transport import Transport
from trainshed_proto.errors import ConflictError, NotFoundError
from trainshed_proto.fields import Page
from trainshed_proto.files import DirectPiece, DirectUpload
from trainshed_proto.limits import CHUNK_BYTES

log = logging.getLogger("trainshed")

LEAST_BYTES = 4 * CHUNK_BYTES
_MOST_CHUNKS_PER_TURN = 16
# Several at once, since the store often waits for its disk. Fewer fetches, since each holds a chunk in memory.
_TURNS_AT_ONCE, _FETCHES_AT_ONCE = 5, 4


class _NotDirectError(Exception):
    pass


async def send_directly(transport: Transport, source: Path, size: int, meter: Meter) -> list[str]:
    """Returns the checksums of as many chunks, from the file's start, as the server now has."""
    every, sent = range(0, size, CHUNK_BYTES), dict[int, str]()

    async def send_turn(offsets: range) -> None:
        sizes = [min(CHUNK_BYTES, size - offset) for offset in offsets]
        checksums = await asyncio.to_thread(lambda: list(map(functools.partial(_checksum, source), offsets, sizes)))
        chunks = [{"checksum": checksum, "size": each} for checksum, each in zip(checksums, sizes, strict=True)]
        forms = await transport.fetch(Page[DirectUpload], "POST", "/uploads/direct", json={"pieces": chunks})
        places = [checksums.index(form.checksum) for form in forms.items]
        for form, place in zip(forms.items, places, strict=True):
            await asyncio.to_thread(_post, transport.store, form, source, offsets[place], sizes[place])
        if receipts := [form.model_dump(include={"checksum", "receipt"}) for form in forms.items]:
            await transport.send("POST", "/uploads/direct/confirm", json={"pieces": receipts})
        sent.update(zip(offsets, checksums, strict=True))
        meter.add(sum(sizes), sum(sizes[place] for place in places))

    with _or_through_the_gateway(transport):
        await each_in_parallel(send_turn, _turns(every), workers=_TURNS_AT_ONCE)
    whole = next((offset for offset in every if offset not in sent), size)
    meter.add(-sum(min(CHUNK_BYTES, size - offset) for offset in sent if offset >= whole), 0)  # they are read again
    return [sent[offset] for offset in range(0, whole, CHUNK_BYTES)]


async def fetch_directly(
    transport: Transport,
    artifact_path: str,
    version: Mapping[str, int | None],
    path: str,
    checksums: Sequence[str],
    partial: Path,
    offset: int,
    meter: Meter,
) -> int:
    """Download from the store, starting at `offset`. Returns how many of the file's bytes are then on disk."""
    sizes: dict[int, int] = {}
    buffers: list[mmap.mmap] = []  # used again, since fresh memory costs about as much as filling it

    async def fetch(chunk: DirectPiece) -> None:
        buffer = buffers.pop() if buffers else mmap.mmap(-1, CHUNK_BYTES)
        await asyncio.to_thread(_fetch, transport.store, chunk, checksums, partial, buffer)
        buffers.append(buffer)
        sizes[chunk.offset] = chunk.size
        meter.add(chunk.size, chunk.size)

    with _or_through_the_gateway(transport):
        while True:
            query = {"offset": offset + sum(sizes.values())}
            found = await transport.fetch(
                Page[DirectPiece], "GET", f"{artifact_path}/direct/{quote(path)}", params={**query, **version}
            )
            if not found.items:
                break
            await each_in_parallel(fetch, found.items, workers=_FETCHES_AT_ONCE)
    while offset in sizes:
        offset += sizes.pop(offset)
    meter.add(-sum(sizes.values()), 0)  # those beyond a gap come again
    return offset


def _turns(offsets: range) -> Iterator[range]:
    """Split the offsets into batches of about a second's work, which is the most that an interruption wastes."""
    began, taken = time.monotonic(), 0
    while taken < len(offsets):
        count = max(1, min(int(taken / (0.1 + time.monotonic() - began)), _MOST_CHUNKS_PER_TURN))
        yield offsets[taken : taken + count]
        taken += count


@contextlib.contextmanager
def _or_through_the_gateway(transport: Transport) -> Iterator[None]:
    try:
        yield
    except (StoreError, ConflictError) as error:
        log.debug("The store cannot be used directly. %s", error)
        transport.reaches_store = False
    except (_NotDirectError, NotFoundError):  # the other way says what is wrong with the file
        pass


def _checksum(source: Path, offset: int, size: int) -> str:
    with _stretch(source, offset, size) as stretch:
        return checksum_of(stretch.blocks())


def _post(store: Store, form: DirectUpload, source: Path, offset: int, size: int) -> None:
    with _stretch(source, offset, size) as stretch:
        store.post(form.url, form.fields, stretch)


@contextlib.contextmanager
def _stretch(source: Path, offset: int, size: int) -> Iterator[Stretch]:
    try:
        with source.open("rb") as file:
            yield Stretch(file, offset, size)
    except (OSError, EOFError):
        raise _NotDirectError from None


def _fetch(store: Store, chunk: DirectPiece, checksums: Sequence[str], partial: Path, buffer: mmap.mmap) -> None:
    number, data = chunk.offset // CHUNK_BYTES, memoryview(buffer)[: chunk.size]
    if (checksum_of(store.get(chunk.url, data)),) != tuple(checksums[number : number + 1]):
        raise _NotDirectError
    write_aligned_chunk(partial, chunk.offset, data)
