"""A file, or a tar of many, as a stream of bytes that can start anywhere."""

import tarfile
from collections import deque
from collections.abc import Iterable, Iterator

from trainshed_proto.limits import MIB
from trainshed_shared.artifacts.manifest import Chunk, Entry
from trainshed_shared.artifacts.reader import fetch
from trainshed_shared.store import BlobStore

Part = bytes | Chunk

_TAR_TYPES = {"file": tarfile.REGTYPE, "link": tarfile.SYMTYPE, "folder": tarfile.DIRTYPE}


def size_of(part: Part) -> int:
    return part.location.size if isinstance(part, Chunk) else len(part)


def tar_parts(entries: Iterable[Entry], modified: int) -> Iterator[Part]:
    """The same entries always give the same bytes, so a download can resume."""
    for entry in entries:
        header = tarfile.TarInfo(entry.path)
        header.type, header.size, header.linkname = _TAR_TYPES[entry.type], entry.size, entry.target or ""
        header.mode = 0o755 if entry.executable or entry.type != "file" else 0o644
        header.mtime = modified
        yield header.tobuf(tarfile.PAX_FORMAT)
        yield from entry.chunks
        yield bytes(-entry.size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


def read_range(store: BlobStore, parts: Iterable[Part], start: int, end: int) -> Iterator[bytes]:
    cuts: deque[slice] = deque()

    def overlapping() -> Iterator[Part]:
        position = 0
        for part in parts:
            if position >= end:
                return
            if position + size_of(part) > start:
                cuts.append(slice(max(0, start - position), end - position))
                yield part
            position += size_of(part)

    # Tiny blocks are joined, since each costs a hop between threads. A large one is not, which would copy it.
    pending = bytearray()
    for data in fetch(store, overlapping()):
        block = data[cuts.popleft()]
        if len(block) < MIB:
            pending += block
        if pending and max(len(pending), len(block)) >= MIB:
            yield bytes(pending)
            pending.clear()
        if len(block) >= MIB:
            yield block
    yield bytes(pending)
