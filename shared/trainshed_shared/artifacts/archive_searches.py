"""Searches stored archives for credential files: once, whole, and in the background, since it may take hours."""

import contextlib
import hashlib
import io
import json
import threading
import time
from collections.abc import Mapping
from concurrent import futures

from trainshed_proto import limits
from trainshed_proto.errors import SEARCHING, NotFoundError, UnavailableError
from trainshed_proto.files import Artifact
from trainshed_proto.units import format_size
from trainshed_shared.archives import unpacking_limit
from trainshed_shared.artifacts.manifest import Entry, read_manifest
from trainshed_shared.artifacts.reader import StoredFile
from trainshed_shared.credential_search import UNSEARCHABLE, Search, SearchedKind, searched_kind
from trainshed_shared.store import BlobStore

_RESULTS = "searches/2"  # raise the number whenever the same archive would give another result
_AWAITED_SECONDS = 5  # from a search's start, so that requests that come later hold no thread
_REMEMBERED = 256
_SMALL_BYTES = 32 * limits.MIB
# Artifacts take turns archive by archive, and a small archive never waits for a large one.
_small_turns, _large_turns = threading.Semaphore(2), threading.Semaphore(2)

Findings = Mapping[str, list[str]]  # by archive, the credential files in it, or its own path if it cannot be searched


class ArtifactSearch:
    def __init__(self, store: BlobStore, artifact: Artifact) -> None:
        self._store, self._artifact = store, artifact
        self._searched_bytes, self._began = 0, time.monotonic()
        self.future = futures.Future[Findings]()
        self.has_told_failure = False
        threading.Thread(target=self._run, name="archive-search", daemon=True).start()

    def findings(self, *, patient: bool = False) -> Findings:
        """Unless `patient`, the caller is told to come again if the search takes long."""
        seconds = None if patient else self._began + _AWAITED_SECONDS - time.monotonic()
        if futures.wait([self.future], seconds).not_done:
            raise UnavailableError(
                "The archives are being searched for credential files, which is done once: "
                f"{format_size(self._searched_bytes)} of at most {format_size(self._artifact.size)} so far.",
                code=SEARCHING,
            )
        self.has_told_failure = self.future.exception() is not None
        return self.future.result()

    def _run(self) -> None:
        found = {}
        try:
            for entry in read_manifest(self._store, self._artifact.manifest):
                if kind := self._artifact.archive or searched_kind(entry.path, entry.size):
                    if paths := self._recall_or_search(entry, kind):
                        found[entry.path] = paths
                    self._searched_bytes += entry.size
        except Exception as error:
            self.future.set_exception(error)
        else:
            self.future.set_result(found)

    def _recall_or_search(self, archive: Entry, kind: SearchedKind) -> list[str]:
        """A result is kept in the store by content, for other services and for later versions of a dataset."""
        is_kept = archive.size >= limits.MIB  # a smaller one is as quickly searched again
        key = f"{_RESULTS}/{kind}-{hashlib.sha256(''.join(archive.checksums).encode()).hexdigest()}"
        if is_kept:
            with contextlib.suppress(NotFoundError):
                return list(json.loads(self._store.get(key)))
        # There may be no end of small bombs among other files, so each is allowed less than an upload of its own.
        search = Search(unpacking_limit(archive.size, None if self._artifact.archive else _SMALL_BYTES))
        try:
            with _small_turns if archive.size <= _SMALL_BYTES else _large_turns:
                paths = search.paths_in(io.BufferedReader(StoredFile(self._store, archive)), kind)
        except UNSEARCHABLE:
            return [archive.path]
        if is_kept and search.is_whole:
            with contextlib.suppress(UnavailableError):  # the store is full, or this is a node, which may not
                self._store.put(key, json.dumps(paths).encode())
        return paths


_searches: dict[tuple[BlobStore, str, str], ArtifactSearch] = {}  # the last to be asked for comes last
_lock = threading.Lock()


def search_of(store: BlobStore, artifact: Artifact) -> ArtifactSearch:
    """Begins one if there is none. One that failed is begun again once somebody has learned why."""
    key = (store, artifact.manifest, artifact.digest)
    with _lock:
        search = _searches.pop(key, None)
        if not search or search.has_told_failure:
            search = ArtifactSearch(store, artifact)
        for old in [each for each in list(_searches)[:-_REMEMBERED] if _searches[each].future.done()]:
            del _searches[old]
        _searches[key] = search
        return search
