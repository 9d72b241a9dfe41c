"""Copies a file or folder of an S3 storage to the node."""

import hashlib
import itertools
import shutil
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from trainshed_proto import limits
from trainshed_proto.errors import BadInputError
from trainshed_proto.files import FileInfo
from trainshed_proto.paths import check_path
from trainshed_proto.storages import ResolvedStorage
from trainshed_proto.units import format_size
from trainshed_runner.storages.audiences import visible_to
from trainshed_shared.buckets import Bucket, ListedObject
from trainshed_shared.folder_writer import FolderWriter

_DOWNLOADS_AT_ONCE = 8


@dataclass(frozen=True)
class Listing:
    """What a place holds now, by checked paths relative to it."""

    files: dict[str, ListedObject]
    folders: set[str]
    is_one_file: bool = False

    @property
    def size(self) -> int:
        return sum(item.size for item in self.files.values())

    def cache_key(self, place: ResolvedStorage) -> str:
        digest = hashlib.sha256(repr((place.endpoint, place.s3, place.path, sorted(self.folders))).encode())
        for item in self.files.values():
            digest.update(repr(item).encode())
        return f"s3-{digest.hexdigest()[:40]}"


def list_place(bucket: Bucket, place: ResolvedStorage, user: str, checkpoint: Callable[[], None]) -> Listing:
    prefix = f"{place.path}/" if place.path else ""
    items, files, folders = list[ListedObject](), dict[str, ListedObject](), set[str]()
    for item in bucket.objects(prefix):
        checkpoint()
        items.append(item)
        if len(items) > limits.UPLOAD_FILES:
            raise BadInputError(f"It holds more than {limits.UPLOAD_FILES:,} objects. Name a part of it.")
    for item in (items := visible_to(user, bucket, place.path, items)):
        if path := item.path.removeprefix(prefix):
            _check(path.removesuffix("/"))
            folders.update(itertools.accumulate(path.split("/")[:-1], "{}/{}".format))
            if not path.endswith("/"):  # consoles mark a folder so
                files[path] = item
    for path in sorted(folders & files.keys()):
        if files.pop(path).size:  # an empty one is another way to mark a folder
            raise BadInputError(f"{prefix + path!r} is both an object and a folder. Rename one.")
    if items:
        return Listing(files, folders)
    first = next(bucket.objects(place.path), None) if place.path else None
    if first and first.path == place.path and visible_to(user, bucket, place.path, [first]):
        return Listing({PurePosixPath(place.path).name: first}, set(), is_one_file=True)
    what = f"has no `{place.path}`" if place.path else "is empty"
    raise BadInputError(f"The storage `{place.storage}` {what}. Check the path.")


def download(bucket: Bucket, listing: Listing, folder: Path, checkpoint: Callable[[], None], room: float) -> None:
    if listing.size > (free := int(min(room, shutil.disk_usage(folder).free))):
        raise BadInputError(
            f"It holds {format_size(listing.size)}, and the node has {format_size(free)} free. Name a part of it."
        )
    given_up = threading.Event()

    def go_on() -> None:
        checkpoint()
        if given_up.is_set():
            raise CancelledError

    writer = FolderWriter(folder, go_on)
    for path in listing.folders:  # first, so that the threads never make one
        writer.write(FileInfo(path=path, type="folder"), ())

    def fetch(path: str) -> None:
        writer.write(FileInfo(path=path), bucket.read(listing.files[path]))

    paths = iter(listing.files)
    with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as threads:
        try:
            while batch := list(itertools.islice(paths, 1000)):
                list(threads.map(fetch, batch))
        finally:
            given_up.set()


def _check(path: str) -> None:
    try:
        check_path(path)
    except ValueError as error:
        raise BadInputError(f"The object {error} Rename it, or name a path without it.") from None
