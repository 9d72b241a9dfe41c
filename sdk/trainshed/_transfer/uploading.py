"""Sends files as pieces. The server is asked first which it lacks, which is also how a transfer resumes."""

import asyncio
import contextlib
import hashlib
import io
import os
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from pathlib import Path

from pydantic_core import to_json

from trainshed._transfer import direct
from trainshed._transfer.progress import Meter, OnProgress
from trainshed._transfer.scanning import LocalFile
from trainshed._transfer.workers import in_parallel
from trainshed._transport import Transport
from trainshed_proto.errors import BadInputError, ConflictError
from trainshed_proto.files import PIECE_HEADER, Checksums, Upload
from trainshed_proto.limits import MIB, PIECE_BYTES

_PIECES_PER_PACK = 4000
_PARTS_SENT_SINGLY = 16

Pack = list[tuple[str, bytes]]


async def upload(
    transport: Transport, files: Sequence[LocalFile], *, label: str, unpack: bool, progress: OnProgress
) -> Upload:
    try:
        return await _upload(transport, files, label, unpack, progress)
    except ConflictError:  # the server dropped a piece between our question and our manifest
        return await _upload(transport, files, label, unpack, progress)


async def _upload(
    transport: Transport, files: Sequence[LocalFile], label: str, unpack: bool, progress: OnProgress
) -> Upload:
    meter, manifest = Meter(label, sum(file.size for file in files), progress), io.BytesIO()
    # These are opened again for each piece, and a script may meanwhile put its next checkpoint in their place.
    large = {file: _version_of(file) for file in files if file.size >= direct.LEAST_BYTES}
    sent = {
        file.path: await direct.send_directly(transport, Path(file.source), file.size, meter)
        for file in large
        if transport.reaches_store
    }
    packs, reading = _read_packs(files, sent, manifest), asyncio.Lock()

    async def next_pack() -> Pack | None:
        async with reading:
            return await asyncio.to_thread(next, packs, None)

    async def send_packs() -> None:
        while pack := await next_pack():
            meter.add(sum(len(data) for _, data in pack), await _send_missing(transport, dict(pack)))
            del pack  # or it would be held while the next is read

    await in_parallel(send_packs)
    for file, version in large.items():
        if _version_of(file) != version:
            raise _changed(file)
    # No time-out: the server reads a whole archive before it answers.
    options = {"content": manifest.getvalue(), "params": {"unpack": unpack}, "timeout": None}
    return await transport.fetch(Upload, "POST", "/uploads/manifest", **options)


class _Body:
    """A body that can be sent again, and emptied: httpx keeps its requests until the next garbage collection."""

    def __init__(self, parts: list[bytes]) -> None:
        self.parts, self.size = parts, sum(map(len, parts))
        if len(parts) > _PARTS_SENT_SINGLY:
            self.parts = [b"".join(parts)]

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for part in self.parts:
            for start in range(0, len(part), MIB):
                yield part[start : start + MIB]


def _framed(checksum: str, data: bytes) -> tuple[bytes, bytes]:
    return PIECE_HEADER.pack(bytes.fromhex(checksum), len(data)), data


async def _send_missing(transport: Transport, pieces: dict[str, bytes]) -> int:
    missing = (await transport.fetch(Checksums, "POST", "/uploads/missing", json={"checksums": list(pieces)})).checksums
    if missing:
        body = _Body([part for name in missing for part in _framed(name, pieces[name])])
        try:
            await transport.send("POST", "/uploads/pieces", content=body, headers={"Content-Length": str(body.size)})
        finally:
            body.parts.clear()
    return sum(len(pieces[name]) for name in missing)


def _read_packs(files: Sequence[LocalFile], sent: Mapping[str, list[str]], manifest: io.BytesIO) -> Iterator[Pack]:
    """Reads each file once, from behind the pieces that were `sent` already, and adds its line to the manifest."""
    pack: Pack = []
    size = 0
    for file in files:
        checksums = sent.get(file.path, [])
        read = min(len(checksums) * PIECE_BYTES, file.size)
        for data in _pieces_of(file, read) if file.type == "file" else ():
            if size + len(data) > PIECE_BYTES or len(pack) == _PIECES_PER_PACK:
                yield pack
                pack, size = [], 0
            checksums.append(hashlib.sha256(data).hexdigest())
            pack.append((checksums[-1], data))
            read, size = read + len(data), size + len(data)
        if read != file.size:
            raise _changed(file)
        line: dict[str, object] = {"path": file.path, "size": read, "checksums": checksums}
        if file.type != "file" or file.executable:
            line |= {"type": file.type, "executable": file.executable, "target": file.target}
        manifest.write(to_json(line) + b"\n")
    if pack:
        yield pack


def _version_of(file: LocalFile) -> tuple[int, int] | None:
    with contextlib.suppress(OSError):
        status = Path(file.source).stat()
        return status.st_ino, status.st_mtime_ns
    return None


def _changed(file: LocalFile) -> BadInputError:
    return BadInputError(f"{file.source} changed while it was read. Try again once it is complete.")


def _pieces_of(file: LocalFile, offset: int) -> Iterator[bytes]:
    try:
        descriptor = os.open(file.source, os.O_RDONLY | getattr(os, "O_BINARY", 0))  # `open` takes twice as long
        try:
            if offset:
                os.lseek(descriptor, offset, os.SEEK_SET)
            # Small files get small reads: Python allocates all that it is asked for. One byte more shows growth.
            while data := os.read(descriptor, wanted := min(PIECE_BYTES, max(1, file.size - offset + 1))):
                while len(data) < min(wanted, file.size - offset) and (more := os.read(descriptor, wanted - len(data))):
                    data += more
                yield data
                offset += len(data)
                if offset >= file.size and len(data) < PIECE_BYTES:
                    return
        finally:
            os.close(descriptor)
    except OSError as error:
        raise BadInputError(f"Cannot read {file.source}: {error.strerror}.") from None
