"""A folder that follows some stored artifacts. It gets the files that one program reads, and so no weights."""

import asyncio
import itertools
import os
import threading
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from trainshed_proto.errors import NotFoundError, UnavailableError
from trainshed_proto.files import Artifact
from trainshed_proto.limits import CHUNK_BYTES
from trainshed_proto.units import format_size
from trainshed_shared.artifacts.manifest import Entry, read_manifest
from trainshed_shared.artifacts.reader import fetch
from trainshed_shared.store import BlobStore
from trainshed_viz.programs import Program

_NAME_BYTES = 255


class Mirror:
    """The sandbox can only read it, and it holds no links, so a write cannot be led astray."""

    def __init__(self, folder: Path, program: Program, most_bytes: int, note: Callable[[str], None]) -> None:
        self._folder, self._program, self._most_bytes, self._note = folder, program, most_bytes, note
        self._artifacts: Mapping[str, Artifact] | None = None
        self._copied: dict[str, list[str]] = {}  # each file's checksums
        self._busy, self._closed = threading.Lock(), False

    @property
    def paths(self) -> list[str]:
        return list(self._copied)

    async def refresh(self, store: BlobStore, artifacts: Mapping[str, Artifact]) -> None:
        """`artifacts` are by label."""
        if artifacts != self._artifacts:
            try:
                await asyncio.to_thread(self._follow, store, artifacts)
            except NotFoundError as error:
                raise UnavailableError("A newer snapshot replaced the one that was being read.") from error
            self._artifacts = artifacts

    async def close(self) -> None:
        """Returns when nothing writes to the folder any more."""
        self._closed = True
        await asyncio.to_thread(self._busy.acquire)

    def _follow(self, store: BlobStore, artifacts: Mapping[str, Artifact]) -> None:
        if not self._busy.acquire(blocking=False):
            return
        try:
            self._make_folder(self._folder)
            wanted = dict(self._choose(store, artifacts))
            for path in self._copied.keys() - wanted.keys():
                self._remove(path)
            for path, entry in wanted.items():
                if not self._closed and self._copied.get(path) != entry.checksums:
                    self._copy(store, entry, path)
            for path, content in self._program.markers(wanted).items():
                if path not in wanted and not self._closed:
                    (self._folder / path).write_bytes(content)
                    (self._folder / path).chmod(0o644)
            (self._folder / ".revision").touch()  # tells the sandbox that all of it is in step
        finally:
            self._busy.release()

    def _choose(self, store: BlobStore, artifacts: Mapping[str, Artifact]) -> Iterable[tuple[str, Entry]]:
        room = self._most_bytes
        for label, artifact in sorted(artifacts.items()):
            for entry in read_manifest(store, artifact.manifest):
                if entry.type != "file" or not (path := self._program.place(label, entry.path)):
                    continue
                if max(map(len, os.fsencode(path).split(b"/"))) > _NAME_BYTES:
                    self._note(f"{path!r} is left out: its name is too long.")
                elif entry.size > room:
                    self._note(f"{path!r} is left out: a viewer gets {format_size(self._most_bytes)} of files.")
                else:
                    room -= entry.size
                    yield path, entry

    def _copy(self, store: BlobStore, entry: Entry, path: str) -> None:
        """Update a file in place from the first chunk that differs, so a program that follows it keeps its position."""
        pairs = zip(self._copied.get(path, ()), entry.checksums, strict=False)
        kept = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))
        self._copied[path] = entry.checksums[:kept]
        self._make_folder((self._folder / path).parent)
        with os.fdopen(os.open(self._folder / path, os.O_WRONLY | os.O_CREAT), "wb") as file:
            os.fchmod(file.fileno(), 0o644)
            file.seek(kept * CHUNK_BYTES)
            for data in fetch(store, entry.chunks[kept:]):
                if self._closed:
                    return
                assert isinstance(data, bytes)
                file.write(data)
            file.truncate(entry.size)
        self._copied[path] = entry.checksums

    def _remove(self, path: str) -> None:
        del self._copied[path]
        file = self._folder / path
        file.unlink(missing_ok=True)
        for folder in itertools.takewhile(lambda each: each != self._folder and not any(each.iterdir()), file.parents):
            folder.rmdir()

    def _make_folder(self, folder: Path) -> None:
        if not folder.is_dir():
            self._make_folder(folder.parent)
            folder.mkdir()
            folder.chmod(0o755)  # whatever the umask, since the sandbox may run as another user
