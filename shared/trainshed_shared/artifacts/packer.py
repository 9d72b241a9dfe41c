"""Writes files to the store as chunks, with small ones packed into shared objects."""

import uuid
from collections.abc import Callable

from trainshed_proto.limits import CHUNK_BYTES
from trainshed_shared.artifacts.manifest import Chunk, Location


class Packer:
    def __init__(self, put: Callable[[str, bytes], None], prefix: str) -> None:
        self._put, self._prefix = put, prefix
        self._begin()

    def add(self, data: bytes, checksum: str) -> Chunk:
        """The chunk is in the store after the next `flush`."""
        if self._size + len(data) > CHUNK_BYTES:
            self.flush()
        chunk = Chunk(checksum, Location(self._key, self._size, len(data)))
        self._parts.append(data)
        self._size += len(data)
        return chunk

    def flush(self) -> None:
        if self._parts:
            self._put(self._key, b"".join(self._parts))
            self._begin()

    def _begin(self) -> None:
        self._key = f"{self._prefix}/{uuid.uuid4().hex}"
        self._parts: list[bytes] = []
        self._size = 0
