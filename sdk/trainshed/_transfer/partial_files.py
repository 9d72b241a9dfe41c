"""Puts a downloaded chunk in its place in a partial file, so that the disk works while the next one arrives."""

import contextlib
import hashlib
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from trainshed_proto.limits import CHUNK_BYTES


def checksum_of(blocks: Iterable[bytes | memoryview]) -> str:
    digest = hashlib.sha256()
    for block in blocks:
        digest.update(block)
    return digest.hexdigest()


def write_chunk(partial: Path, offset: int, blocks: Sequence[bytes | memoryview]) -> None:
    with partial.open("r+b") as file:
        file.seek(offset)
        file.writelines(blocks)
        if sys.platform == "linux":  # this sets the disk going
            os.posix_fadvise(file.fileno(), offset, CHUNK_BYTES, os.POSIX_FADV_DONTNEED)


def write_aligned_chunk(partial: Path, offset: int, data: memoryview) -> None:
    """Write page-aligned data past the page cache, which saves a copy.

    Where that is not supported, write it as usual.
    """
    if sys.platform == "linux":
        with contextlib.suppress(OSError), os.fdopen(os.open(partial, os.O_WRONLY | os.O_DIRECT), "wb", 0) as file:
            if os.pwrite(file.fileno(), data, offset) == len(data):
                return
    write_chunk(partial, offset, [data])
