"""Puts a downloaded piece in its place in a partial file, so that the disk works while the next one arrives."""

import contextlib
import hashlib
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from trainshed_proto.limits import PIECE_BYTES


def checksum_of(chunks: Iterable[bytes | memoryview]) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()


def write_piece(partial: Path, offset: int, chunks: Sequence[bytes | memoryview]) -> None:
    with partial.open("r+b") as file:
        file.seek(offset)
        file.writelines(chunks)
        if sys.platform == "linux":  # this sets the disk going
            os.posix_fadvise(file.fileno(), offset, PIECE_BYTES, os.POSIX_FADV_DONTNEED)


def write_aligned_piece(partial: Path, offset: int, data: memoryview) -> None:
    """From memory that begins at a page, the disk can take it with no copy. Not every file system allows that."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError), os.fdopen(os.open(partial, os.O_WRONLY | os.O_DIRECT), "wb", 0) as file:
            if os.pwrite(file.fileno(), data, offset) == len(data):
                return
    write_piece(partial, offset, [data])
