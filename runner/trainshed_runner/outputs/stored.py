"""Where the files of an output folder lie in the store, and how each looked when it was sent. Pure."""

import itertools
import marshal
from collections.abc import Sequence

from trainshed_runner.outputs.streams import Stamp
from trainshed_shared.trees.manifest import Location, Piece


class StoredFiles:
    """Changed in place, with each file packed into bytes. Two tables of Python objects would take 1.5 kB a file."""

    def __init__(self) -> None:
        self._records: dict[str, tuple[bytes, *tuple[str, ...]]] = {}
        self.objects: set[str] = set()  # those that have reached the store. A piece in any other does not count

    def note(self, path: str, stamp: Stamp, pieces: Sequence[Piece]) -> None:
        spans = [(bytes.fromhex(piece.checksum), piece.location.offset, piece.location.size) for piece in pieces]
        self._records.pop(path, None)  # so that it goes to the end
        self._records[path] = (marshal.dumps((tuple(stamp), spans)), *(piece.location.key for piece in pieces))

    def get(self, path: str) -> tuple[Stamp | None, list[Piece]]:
        """There is no stamp unless the whole file is stored."""
        if path not in self._records:
            return None, []
        packed, *keys = self._records[path]
        stamp, spans = marshal.loads(packed)
        pieces = [
            Piece(digest.hex(), Location(key, offset, size))
            for key, (digest, offset, size) in zip(keys, spans, strict=True)
            if key in self.objects
        ]
        return Stamp(*stamp) if len(pieces) == len(keys) else None, pieces

    def keep_last(self, files: int, objects: set[str]) -> None:
        """Forget all but the files noted last, which lie in those objects."""
        for path in list(itertools.islice(self._records, len(self._records) - files)):
            del self._records[path]
        self.objects = set(objects)
