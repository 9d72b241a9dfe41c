"""Stores versions of a folder's files, sending only the chunks that have changed."""

import hashlib
import os
import time
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from itertools import takewhile

from trainshed_proto.files import Artifact
from trainshed_proto.limits import CHUNK_BYTES, MIB
from trainshed_proto.paths import path_order
from trainshed_runner.outputs.names import Kind
from trainshed_runner.outputs.source import ChangedError, Reading, Source, version_of
from trainshed_runner.outputs.states import Files, FileState, Stamp
from trainshed_runner.outputs.stored import StoredFile, StoredFiles
from trainshed_shared.artifacts.manifest import Chunk, Entry, ManifestBuilder
from trainshed_shared.artifacts.packer import Packer
from trainshed_shared.artifacts.parallel import in_parallel

_FILES_PER_FLUSH = 10_000
_OUTRUN_REST_SECONDS = 30
_REST = 10  # a file that keeps changing is read for at most one part in this many of the time


class Objects:
    """What one writer has put under its prefix in the store."""

    def __init__(
        self,
        prefix: str,
        put: Callable[[str, bytes, str | None], None],
        await_room: Callable[[int], None] = lambda _: None,
        has_room: Callable[[int], bool] = lambda _: True,
    ) -> None:
        self.prefix, self._put, self.await_room, self.has_room = prefix, put, await_room, has_room
        self.written: set[str] = set()
        self._last: tuple[bytes, Artifact] | None = None

    def put(self, key: str, data: bytes, sha256: str | None = None) -> None:
        self.written.add(key)
        self._put(key, data, sha256)

    def put_manifest(self, manifest: ManifestBuilder) -> Artifact:
        content = manifest.content()
        digest = hashlib.sha256(content).digest()
        if not self._last or self._last[0] != digest:
            self.put(key := f"{self.prefix}/manifests/{uuid.uuid4().hex}", content)
            self._last = digest, manifest.describe(key)
        return self._last[1]

    def delete_all_but(self, needed: set[str], delete: Callable[[Iterable[str]], None]) -> None:
        if unused := self.written - needed - {self._last[1].manifest if self._last else ""}:
            delete(unused)
            self.written -= unused


class _OutOfTimeError(Exception):
    pass


class Saver:
    def __init__(self, source: Source, objects: Objects) -> None:
        self.source, self.stored, self._objects = source, StoredFiles(), objects
        self._begun: tuple[str, Stamp, list[Chunk]] | None = None  # a large file that is stored over several goes
        self._rests_until: dict[str, float] = {}
        self.is_short_of_room = False  # it has left files for the job's end

    @property
    def objects_in_use(self) -> set[str]:
        return self.stored.objects | {chunk.location.key for chunk in (self._begun[2] if self._begun else ())}

    def is_stored(self, path: str, state: FileState) -> bool:
        return state.type != "file" or self.stored.holds(path, state.stamp)

    def store_together(self, files: Files, *, as_they_are: bool = False) -> bool:
        """All of these versions, or none if one is no longer to be had."""
        self._objects.await_room(self._new_bytes(files, files))
        packer, done = self._packer(), dict[str, StoredFile]()
        for path, state in files.items():
            try:
                if not self.is_stored(path, state):
                    done[path] = self._read(path, state, packer, [], as_it_is=as_they_are)
            except ChangedError:
                if not as_they_are:
                    return False
        self._flush(packer, done)
        return True

    def store_each(self, files: Files, has_time: Callable[[], bool] | None = None) -> bool:
        """The likeliest checkpoints first, and small before large. Returns False if the time ran out.

        A file that is no longer to be had keeps the version that was stored before. All other files are forgotten.
        """
        self.stored.keep_only(files)
        now = time.monotonic()
        self._rests_until = {path: until for path, until in self._rests_until.items() if has_time and until > now}
        due = [path for path, state in files.items() if not (self.is_stored(path, state) or path in self._rests_until)]
        due.sort(key=lambda path: (files[path].kind < Kind.BEST, files[path].stamp.size > CHUNK_BYTES))
        if not has_time:
            self._objects.await_room(self._new_bytes(due, files))
        elif not self._fit_meanwhile(due, files):  # a part of them would only fill the store
            small = [path for path in due if files[path].stamp.size <= CHUNK_BYTES]
            due = small if self._fit_meanwhile(small, files) else []
            self.is_short_of_room = True
        if not self._store(due, files, has_time, set()):
            return False
        wasteful = self.stored.wasteful_objects()
        repacked = self.stored.paths_in(wasteful)
        if not self._objects.has_room(sum(min(files[path].stamp.size, CHUNK_BYTES) for path in repacked)):
            return True  # it would only save space, and needs some first
        return self._store(repacked, files, has_time, wasteful)

    def entries(self, files: Files) -> Iterator[Entry]:
        """In manifest order, without the files of which no version is stored."""
        for path in sorted(files, key=path_order):
            state = files[path]
            if state.type != "file":
                yield Entry(path, state.type, target=state.target)
            elif file := self.stored.get(path):
                locations = [chunk.location for chunk in file.chunks]
                size, checksums = sum(each.size for each in locations), [chunk.checksum for chunk in file.chunks]
                yield Entry(path, "file", size, state.executable, None, checksums, locations, file.stamp.modified_ns)

    def _fit_meanwhile(self, paths: Iterable[str], files: Files) -> bool:
        """With room for the folder to treble, since the job may be writing to the very disk that the store is on."""
        size = self._new_bytes(paths, files)
        return size <= MIB or self._objects.has_room(size + 2 * sum(state.stamp.size for state in files.values()))

    def _new_bytes(self, paths: Iterable[str], files: Files) -> int:
        """About what storing them would add. A file that has grown is taken to have been appended to."""
        size = 0
        for path in paths:
            if not self.is_stored(path, state := files[path]):
                stamp, before = state.stamp, self.stored.get(path)
                is_longer = before and before.stamp.inode == stamp.inode and before.stamp.size < stamp.size
                size += stamp.size - (before.stamp.size if before and is_longer else 0)
                if self._begun and self._begun[:2] == (path, stamp):
                    size -= CHUNK_BYTES * len(self._begun[2])
        return size

    def _store(self, paths: list[str], files: Files, has_time: Callable[[], bool] | None, avoid: set[str]) -> bool:
        packer, done, begun, self._begun = self._packer(), dict[str, StoredFile](), self._begun, None
        for path in paths:
            state, began = files[path], time.monotonic()
            chunks = begun[2] if begun and begun[:2] == (path, state.stamp) else []
            try:
                done[path] = self._read(path, state, packer, chunks, has_time=has_time, avoid=avoid)
            except ChangedError:
                pass
            except _OutOfTimeError:
                self._begun = (path, state.stamp, chunks) if chunks or not begun else begun
                if begun and begun[0] == path and begun[1] != state.stamp:  # it changes faster than it can be stored
                    self._rests_until[path] = began + _OUTRUN_REST_SECONDS
                break
            if (took := time.monotonic() - began) > 1:
                self._rests_until[path] = began + _REST * took
            if len(done) >= _FILES_PER_FLUSH:
                self._flush(packer, done)
        self._flush(packer, done)
        return self._begun is None

    def _read(
        self,
        path: str,
        state: FileState,
        packer: Packer,
        chunks: list[Chunk],
        *,
        as_it_is: bool = False,
        has_time: Callable[[], bool] | None = None,
        avoid: Collection[str] = (),
    ) -> StoredFile:
        """Goes on after the `chunks` that it has already, and adds to them."""
        earlier = self.stored.get(path)
        known = {each.checksum: each for each in (earlier.chunks if earlier else ()) if each.location.key not in avoid}

        def read_rest() -> bool:
            with self.source.reading(path, state, as_it_is=as_it_is) as reading:
                return self._read_rest(reading, packer, chunks, known, has_time)

        try:
            is_done = read_rest()
        except ChangedError:
            if version_of(path, state) not in self.source.kept:
                raise
            # Its copy takes over. Each chunk is read again, but not sent again.
            known |= {each.checksum: each for each in chunks}
            chunks.clear()
            is_done = read_rest()
        if not is_done:
            raise _OutOfTimeError
        return StoredFile(state.stamp, chunks, was_open=state.is_open and state.kind > Kind.LOOSE)

    def _read_rest(
        self,
        reading: Reading,
        packer: Packer,
        chunks: list[Chunk],
        known: Mapping[str, Chunk],
        has_time: Callable[[], bool] | None,
    ) -> bool:
        """Returns False if the time ran out."""
        descriptor = reading.descriptor
        offsets = range(len(chunks) * CHUNK_BYTES, size := os.fstat(descriptor).st_size, CHUNK_BYTES)
        in_time = takewhile(lambda _: has_time(), offsets) if has_time else offsets
        with in_parallel(partial(self._read_chunk, descriptor, size, known), in_time) as found:
            for _ in offsets:
                if (chunk := next(found, None)) is None:
                    return False
                if isinstance(chunk, Chunk):
                    chunks.append(chunk)
                    reading.check()
                    continue
                if chunk:  # its end, which may have moved since we looked
                    checksum = hashlib.sha256(chunk).hexdigest()
                    chunks.append(known.get(checksum) or packer.add(chunk, checksum))
                break
        return True

    def _read_chunk(self, descriptor: int, size: int, known: Mapping[str, Chunk], offset: int) -> Chunk | bytes:
        """A full chunk is stored at once, as an object of its own. Less is returned, to be packed with others."""
        if len(data := os.pread(descriptor, min(CHUNK_BYTES, size - offset), offset)) < CHUNK_BYTES:
            return data
        if (checksum := hashlib.sha256(data).hexdigest()) in known:
            return known[checksum]
        packer = self._packer(checksum)
        chunk = packer.add(data, checksum)
        packer.flush()
        return chunk

    def _packer(self, sha256: str | None = None) -> Packer:
        return Packer(partial(self._objects.put, sha256=sha256), f"{self._objects.prefix}/packs")

    def _flush(self, packer: Packer, done: dict[str, StoredFile]) -> None:
        packer.flush()
        for path, file in done.items():
            self.stored.note(path, file)
        done.clear()
