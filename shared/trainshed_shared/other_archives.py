"""Reads the archives that Trainshed never unpacks, such as .7z and .tar.zst, with the system's libarchive."""

import contextlib
import ctypes
import locale
from collections.abc import Iterable, Iterator
from typing import IO, Any

from trainshed_proto.files import ArchiveKind, FileInfo
from trainshed_proto.limits import KIB, MIB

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
_ZIP = b"PK"
_COMPRESSED_TARS = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ")
_PLAIN_TAR, _PLAIN_TAR_AT = b"ustar", 257
# What macOS writes beside each file on a foreign disk, and what git has in the place of a large file.
_STAND_INS, _STAND_IN_BYTES = (b"\x00\x05\x16\x07", b"version https://git-lfs."), 4 * KIB


class UnreadableError(Exception):
    """It is encrypted or damaged, or this machine has no libarchive."""


def misnamed_kind(source: IO[bytes]) -> ArchiveKind | None:
    """If it is a zip or a tar after all. `tar czf a.tar.zst` makes one, and so does renaming."""
    head = _head_of(source, _PLAIN_TAR_AT + len(_PLAIN_TAR))
    if head.startswith(tuple(_FORMAT_AND_FILTER)):
        return None
    is_tar = head.startswith(_COMPRESSED_TARS) or head[_PLAIN_TAR_AT:] == _PLAIN_TAR
    return "tar" if is_tar else "zip" if head.startswith(_ZIP) else None


@contextlib.contextmanager
def files_of(source: IO[bytes]) -> Iterator[Iterator[tuple[FileInfo, Iterable[bytes]]]]:
    """Each entry comes with its content, which can be read until the next."""
    head = _head_of(source, _STAND_IN_BYTES + 1)
    if head.startswith(_STAND_INS) and len(head) <= _STAND_IN_BYTES:
        yield iter(())
        return
    try:
        import libarchive
    except (ImportError, OSError, AttributeError):
        raise UnreadableError from None
    if not (names := next((each for magic, each in _FORMAT_AND_FILTER.items() if head.startswith(magic)), None)):
        raise UnreadableError
    stream = _Stream(source)
    try:
        with _names_in_utf8(), libarchive.stream_reader(stream, *names, block_size=MIB // 4) as archive:
            yield ((_info(entry), entry.get_blocks(MIB // 4)) for entry in archive)
    except (libarchive.ArchiveError, ValueError):
        raise UnreadableError from None
    finally:
        if stream.failure:
            raise stream.failure


def _head_of(source: IO[bytes], size: int) -> bytes:
    head = source.read(size)
    source.seek(0)
    return head


@contextlib.contextmanager
def _names_in_utf8() -> Iterator[None]:
    """libarchive drops a name that the thread's locale cannot spell, as under LC_ALL=C."""
    libc = ctypes.CDLL(None)
    libc.newlocale.restype = libc.uselocale.restype = ctypes.c_void_p
    utf8 = ctypes.c_void_p(libc.newlocale(1 << locale.LC_CTYPE, b"C.UTF-8", None))
    before = ctypes.c_void_p(libc.uselocale(utf8))  # which changes nothing if the machine lacks that locale
    try:
        yield
    finally:
        libc.uselocale(before)
        if utf8:
            libc.freelocale(utf8)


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
