"""The bucket's objects, out and in."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from trainshed_deploy.backup.folder import BackupFolder, CopiedObject
from trainshed_proto.errors import ConflictError, NotFoundError
from trainshed_shared.store import BlobStore, Listed

Item = TypeVar("Item")
Result = TypeVar("Result")

_AT_ONCE, _BATCH = 8, 200


class Copier:
    def __init__(self, store: BlobStore, folder: BackupFolder, base: BackupFolder | None) -> None:
        self._store, self._folder, self._base = store, folder, base
        self._earlier = {(each.key, each.size, each.etag): each for each in base.objects()} if base else {}
        self.keys: set[str] = set()
        self.size = 0

    def copy(self, prefix: str, is_wanted: Callable[[str], bool]) -> None:
        """Copy the wanted objects under `prefix` that have not been copied yet."""
        due = (each for each in self._store.listing(prefix) if each.key not in self.keys and is_wanted(each.key))
        with self._folder.index.open("a") as index:
            for copied in filter(None, _in_parallel(self._copy_one, due)):
                index.write(copied.model_dump_json() + "\n")
                self.keys.add(copied.key)
                self.size += copied.size

    def _copy_one(self, listed: Listed) -> CopiedObject | None:
        if self._base and (same := self._earlier.get(listed)) and self._folder.link_blob(self._base, same):
            return same
        try:
            data = self._store.get(listed.key)
        except NotFoundError:  # the backup's lock keeps every object that a table names, so no table names this one
            return None
        copied = CopiedObject(key=listed.key, size=len(data), etag=listed.etag, sha256=hashlib.sha256(data).hexdigest())
        if not (self._base and self._folder.link_blob(self._base, copied)):  # a restore gives objects new ETags
            self._folder.add_blob(copied.sha256, data)
        return copied


def put_back(store: BlobStore, folder: BackupFolder, count: int) -> None:
    """Upload the backup's objects. The bucket may hold only what an earlier try of this restore left."""
    keys = {each.key for each in folder.objects()}
    if len(keys) != count:
        raise folder.damaged(folder.index)
    store.create_bucket()
    if stranger := next((each.key for each in store.listing("") if each.key not in keys), None):
        raise ConflictError(f"The bucket holds other objects, such as {stranger}. Restore into an empty one.")
    for _ in _in_parallel(lambda each: store.put(each.key, folder.read_blob(each)), folder.objects()):
        pass


def _in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    rest = iter(items)
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        while batch := list(islice(rest, _BATCH)):
            yield from pool.map(work, batch)
