"""The pointers that Git LFS commits in place of large files."""

import re
from typing import NamedTuple

POINTER_SIZES = range(100, 1024)
_POINTER = re.compile(
    rb"version https://git-lfs\.github\.com/spec/v1\r?\noid sha256:([0-9a-f]{64})\r?\nsize (\d{1,19})\s*"
)


class LfsPointer(NamedTuple):
    oid: str  # the content's SHA-256
    size: int


def parse_pointer(content: bytes) -> LfsPointer | None:
    match = _POINTER.fullmatch(content)
    return LfsPointer(match[1].decode(), int(match[2])) if match else None
