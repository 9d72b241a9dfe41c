"""Copies a job's code, log and outputs to the storage that its file names."""

import logging
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from trainshed_proto.credentials import withheld_files_notice
from trainshed_proto.errors import TrainshedError
from trainshed_proto.files import Artifact, FileInfo
from trainshed_proto.launch import Launch, Peer, ReplicaId
from trainshed_proto.limits import MIB
from trainshed_proto.logs import STAMP_BYTES
from trainshed_proto.storages import ResolvedStorage
from trainshed_proto.units import counted
from trainshed_runner.core.host import Host
from trainshed_runner.core.job_users import user_of
from trainshed_runner.core.retries import with_storage_retries
from trainshed_runner.outputs.walk import Found, walk_outputs
from trainshed_runner.storages.audiences import name_audience
from trainshed_runner.storages.destinations import Files, replace_in_bucket, replace_parts
from trainshed_runner.storages.shared_folders import open_place
from trainshed_shared.artifacts.credentials import credential_files, extract_without_credentials
from trainshed_shared.artifacts.manifest import read_manifest
from trainshed_shared.artifacts.reader import fetch
from trainshed_shared.buckets import Bucket
from trainshed_shared.store import BlobStore
from trainshed_shared.unix_users import acting_as, acting_as_itself

log = logging.getLogger(__name__)
T = TypeVar("T")


def deliver(
    launch: Launch,
    store: BlobStore,
    scratch: Path,
    host: Host,
    output: Artifact | None,
    await_right: Callable[[], None],
) -> str:
    """Called once the job's own copies are stored. Returns a notice for the timeline, and never raises.

    `await_right` blocks while the node may have been given up, when a later attempt could be writing there.
    """
    assert launch.inputs.output
    job_id, place = launch.replica.job_id, launch.inputs.output
    where = f"`{_folder_of(launch, place)}` in the storage `{place.storage}`"

    withheld: set[str] = set()

    def attempt() -> int:
        parts: dict[str, Files] = {
            "code": _artifact_files(store, launch.inputs.code, scratch, withheld),
            "log": (_log_file(store, launch.replica, peer) for peer in launch.peers),
            "output": _artifact_files(store, output, scratch, withheld),
        }
        if not output and launch.replica.attempt > 1:
            del parts["output"]  # this attempt saved nothing, so the job's outputs are still the earlier ones
        await_right()
        return _replace(launch, place, host, {name: _paced(files, await_right) for name, files in parts.items()})

    try:
        links = with_storage_retries(attempt)
    except Exception as error:
        log.warning("Could not deliver %s.", job_id, exc_info=error)
        why = error.detail if isinstance(error, TrainshedError) else f"{getattr(error, 'strerror', None) or error}."
        return (
            f"The code, log and outputs could not be copied to {where}: {why} "
            f"The job keeps its own: `trainshed job download {job_id} DIR`."
        )
    without = f", without {counted(links, 'link')}, which S3 cannot hold" if links else ""
    copied = f"The code, log and outputs were copied to {where}{without}."
    return " ".join([copied, *withheld_files_notice(sorted(withheld), "that copy")])


def _paced(files: Files, pause: Callable[[], None]) -> Files:
    """Pauses before each file and each chunk, and after the last, upon which the earlier copy is removed.

    They are fetched with the node's rights, also while the copy is written with a user's.
    """

    def each(items: Iterable[T]) -> Iterator[T]:
        iterator = iter(items)
        while True:
            with acting_as_itself():
                item = next(iterator, None)
                pause()
            if item is None:
                return
            yield item

    return ((file, each(content)) for file, content in each(files))


def _replace(launch: Launch, place: ResolvedStorage, host: Host, parts: dict[str, Files]) -> int:
    """Returns how many links were left out."""
    if place.s3:
        bucket, folder = Bucket(place, launch.credentials[place.storage]), _folder_of(launch, place)
        name_audience(bucket, folder, launch.audience)  # first, so that no file is ever there without it
        return sum(replace_in_bucket(bucket, f"{folder}/{name}", files) for name, files in parts.items())
    user = host.sandbox.for_user(user_of(launch, host.sandbox)).user if host.sandbox else None
    with open_place(place, host.own_folders, user, create=True) as parent, acting_as(user):
        replace_parts(parent, launch.replica.job_id, parts, private=launch.audience is not None)
    return 0


def _folder_of(launch: Launch, place: ResolvedStorage) -> str:
    return f"{place.path}/{launch.replica.job_id}".lstrip("/")


def _artifact_files(store: BlobStore, artifact: Artifact | None, scratch: Path, withheld: set[str]) -> Files:
    """From the store, not from the replica's folders, which hold whatever the job made of them.

    Others read the storage too, so credential files are left out, and added to `withheld`.
    """
    if artifact and artifact.archive:
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            withheld.update(extract_without_credentials(store, artifact, Path(folder), lambda: None))
            for item in walk_outputs(Path(folder), ()):
                if isinstance(item, Found):
                    yield item.file, _content_of(item)
    elif artifact:
        withheld.update(credentials := set(credential_files(store, artifact, patient=True)))
        entries = [entry for entry in read_manifest(store, artifact.manifest) if entry.path not in credentials]
        chunks: Iterator[bytes] = fetch(store, (chunk for entry in entries for chunk in entry.chunks))
        for entry in entries:
            yield entry.info, (next(chunks) for _ in entry.checksums)


def _content_of(found: Found) -> Iterator[bytes]:
    while found.descriptor is not None and (data := os.read(found.descriptor, MIB)):
        yield data


def _log_file(store: BlobStore, last: ReplicaId, peer: Peer) -> tuple[FileInfo, Iterator[bytes]]:
    """One log for all the attempts. Its size is an upper bound, as the records lose their time stamps."""
    attempts = [
        ReplicaId(job_id=last.job_id, attempt=number, role=peer.role, index=peer.index)
        for number in range(1, last.attempt + 1)
    ]
    logs = [store.sizes(attempt.log_prefix) for attempt in attempts]

    def text() -> Iterator[bytes]:
        for segments in logs:
            rest = b""
            for key in sorted(segments):
                *records, rest = (rest + store.get(key)).split(b"\n")
                yield b"".join(record[STAMP_BYTES:] + b"\n" for record in records)

    return FileInfo(path=f"{peer.name}.log", size=sum(sum(segments.values()) for segments in logs)), text()
