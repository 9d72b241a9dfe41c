"""Where the files of an output folder lie in the store, and how each looked when it was sent. Pure."""

import marshal
from collections import Counter
from collections.abc import Container, Sequence
from typing import NamedTuple

from trainshed_proto.limits import KIB
from trainshed_runner.outputs.states import Stamp
from trainshed_shared.artifacts.manifest import Chunk, Location

_TOLERATED_WASTE = 64 * KIB


class StoredFile(NamedTuple):
    stamp: Stamp
    chunks: Sequence[Chunk]
    was_open: bool = False  # it may have changed since, under the same stamp


class StoredFiles:
    """Each file is packed into bytes. As Python objects it would take 1.5 kB."""

    def __init__(self) -> None:
        self._records: dict[str, tuple[int | None, bytes, *tuple[str, ...]]] = {}
        self._used: Counter[str] = Counter()  # by object, the bytes that some file needs
        self._most_used: dict[str, int] = {}

    @property
    def objects(self) -> set[str]:
        return set(self._used)

    def holds(self, path: str, stamp: Stamp) -> bool:
        return path in self._records and self._records[path][0] == hash(stamp)

    def note(self, path: str, file: StoredFile) -> None:
        for chunk in file.chunks:
            self._used[chunk.location.key] += chunk.location.size
        self._forget(path)
        for key in (keys := [chunk.location.key for chunk in file.chunks]):
            self._most_used[key] = max(self._most_used.get(key, 0), self._used[key])
        spans = [(bytes.fromhex(chunk.checksum), chunk.location.offset, chunk.location.size) for chunk in file.chunks]
        self._records[path] = (None if file.was_open else hash(file.stamp), marshal.dumps((*file.stamp, spans)), *keys)

    def get(self, path: str) -> StoredFile | None:
        if path not in self._records:
            return None
        _, packed, *keys = self._records[path]
        *stamp, spans = marshal.loads(packed)
        places = zip(keys, spans, strict=True)
        return StoredFile(Stamp(*stamp), [Chunk(sha.hex(), Location(key, *span)) for key, (sha, *span) in places])

    def keep_only(self, paths: Container[str]) -> None:
        for path in [path for path in self._records if path not in paths]:
            self._forget(path)

    def wasteful_objects(self) -> set[str]:
        """Those of which more than half is needed no more."""
        return {key for key, used in self._used.items() if self._most_used[key] - used > max(used, _TOLERATED_WASTE)}

    def paths_in(self, objects: set[str]) -> list[str]:
        return [path for path, record in self._records.items() if not objects.isdisjoint(record[2:])] if objects else []

    def _forget(self, path: str) -> None:
        for chunk in file.chunks if (file := self.get(path)) else ():
            self._used[key := chunk.location.key] -= chunk.location.size
            if not self._used[key]:
                del self._used[key], self._most_used[key]
        self._records.pop(path, None)
