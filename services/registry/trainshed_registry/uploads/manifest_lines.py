"""Reads the manifest that a client sends."""

import contextlib
import json
from collections.abc import AsyncIterator, Sequence
from typing import Annotated

import msgspec

from trainshed_proto.errors import BadInputError, TooLargeError
from trainshed_proto.files import FileInfo, ManifestLine, check_line
from trainshed_proto.limits import KIB, MIB
from trainshed_proto.paths import check_path
from trainshed_proto.validation import validate
from trainshed_shared.artifacts.manifest import Entry

_LONGEST_LINE = 16 * MIB  # enough for the checksums of the largest file
_BATCH_BYTES = 256 * KIB
_HEX_DIGITS = b"0123456789abcdef"


class _QuickLine(Entry):
    size: Annotated[int, msgspec.Meta(ge=0)] = 0
    checksums: list[Annotated[str, msgspec.Meta(min_length=64, max_length=64)]] = []


_decode = msgspec.json.Decoder(_QuickLine).decode


async def read_batches(body: AsyncIterator[bytes]) -> AsyncIterator[Sequence[FileInfo | Entry]]:
    lines, rest, size = list[bytes](), b"", 0
    async for chunk in body:
        *whole, rest = (rest + chunk).split(b"\n")
        if len(rest) > _LONGEST_LINE:
            raise TooLargeError("A line of the manifest is too long. Put each file on its own line.")
        lines, size = lines + whole, size + len(chunk)
        if size >= _BATCH_BYTES:
            yield _parse(lines)
            lines, size = [], 0
    yield _parse([*lines, rest])


def _parse(lines: list[bytes]) -> Sequence[FileInfo | Entry]:
    lines = [line for line in lines if line.strip()]
    with contextlib.suppress(ValueError, RecursionError):  # the slower way is laxer, and says what is wrong
        return _parse_quickly(lines)
    try:
        return [validate(ManifestLine, json.loads(line)) for line in lines]
    except (ValueError, RecursionError):
        raise BadInputError("Each line of the manifest must be one JSON object.") from None


def _parse_quickly(lines: list[bytes]) -> Sequence[Entry]:
    """Parse the lines with the same checks as `ManifestLine`, at a third of the cost."""
    files = list(map(_decode, lines))
    for file in files:
        check_line(check_path(file.path), file.type, file.size, file.target, file.checksums)
    if "".join([checksum for file in files for checksum in file.checksums]).encode().translate(None, _HEX_DIGITS):
        raise ValueError
    return files
