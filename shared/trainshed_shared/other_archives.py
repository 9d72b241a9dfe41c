"""Reads the archives that Trainshed never unpacks, such as .7z and .tar.zst, with the system's libarchive."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import IO, Any

from trainshed_proto.files import FileInfo
from trainshed_proto.limits import MIB

# libarchive is told which format to expect, since some of its others make it read this machine's files.
_FORMAT_AND_FILTER = {
    b"7z\xbc\xaf\x27\x1c": ("7zip", "none"),
    b"Rar!\x1a\x07\x00": ("rar", "none"),
    b"Rar!\x1a\x07\x01": ("rar5", "none"),
    b"\x28\xb5\x2f\xfd": ("tar", "zstd"),
    b"\x50\x2a\x4d\x18": ("tar", "zstd"),  # as pzstd begins
    b"\x04\x22\x4d\x18": ("tar", "lz4"),
    b"\x5d\x00\x00": ("tar", "lzma"),
    b"LZIP": ("tar", "lzip"),
    b"\x1f\x9d": ("tar", "compress"),
}


class UnreadableError(Exception):
    """It is encrypted or damaged, or this machine has no libarchive."""


@contextlib.contextmanager
def files_of(source: IO[bytes]) -> Iterator[Iterator[tuple[FileInfo, Iterable[bytes]]]]:
    """Each entry comes with its content, which can be read until the next."""
    try:
        import libarchive
    except (ImportError, OSError, AttributeError):
        raise UnreadableError from None
    head = source.read(8)
    source.seek(0)
    if not (names := next((each for magic, each in _FORMAT_AND_FILTER.items() if head.startswith(magic)), None)):
        raise UnreadableError
    stream = _Stream(source)
    try:
        with libarchive.stream_reader(stream, *names, block_size=MIB // 4) as archive:
            yield ((_info(entry), entry.get_blocks(MIB // 4)) for entry in archive)
    except (libarchive.ArchiveError, ValueError):
        raise UnreadableError from None
    finally:
        if stream.failure:
            raise stream.failure


def _info(entry: Any) -> FileInfo:
    if (path := entry.pathname) is None:
        raise UnreadableError
    path = path.decode(errors="replace") if isinstance(path, bytes) else path
    return FileInfo(
        path=path, type="folder" if entry.isdir else "link" if entry.issym else "file", size=entry.size or 0
    )


class _Stream:
    """An exception cannot pass through libarchive, and an outage of the store must not count as the archive's end."""

    def __init__(self, source: Any) -> None:
        self._source, self.tell, self.seekable = source, source.tell, source.seekable
        self.failure: Exception | None = None

    def readinto(self, buffer: Any) -> int:
        try:
            return int(self._source.readinto(memoryview(buffer).cast("B")))
        except Exception as error:
            self.failure = error
            return -1

    def seek(self, offset: int, whence: int) -> None:
        with contextlib.suppress(OSError, ValueError, OverflowError):  # libarchive then sees that it has not moved
            self._source.seek(offset, whence)
