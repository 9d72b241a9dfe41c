"""Copies a job's code, log and outputs to the storage that its file names."""

import logging
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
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
from trainshed_runner.core.retries import with_storage_retries
from trainshed_runner.outputs.walk import Found, walk_outputs
from trainshed_runner.storages.destinations import Files, replace_in_bucket, replace_in_folder
from trainshed_runner.storages.shared_folders import open_place
from trainshed_shared.artifacts.credentials import credential_files, extract_without_credentials
from trainshed_shared.artifacts.manifest import read_manifest
from trainshed_shared.artifacts.reader import fetch
from trainshed_shared.buckets import Bucket
from trainshed_shared.store import BlobStore

log = logging.getLogger(__name__)
T = TypeVar("T")


def deliver(
    launch: Launch,
    store: BlobStore,
    scratch: Path,
    own_folders: Sequence[Path],
    output: Artifact | None,
    await_right: Callable[[], None],
) -> str:
    """Called once the job's own copies are stored. Returns a notice for the timeline, and never raises.

    `await_right` blocks while the node may have been given up, when a later attempt could be writing there.
    """
    assert launch.inputs.output
    job_id = launch.replica.job_id
    place = launch.inputs.output.model_copy(update={"path": f"{launch.inputs.output.path}/{job_id}".lstrip("/")})
    where = f"`{place.path}` in the storage `{place.storage}`"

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
        return _replace(launch, place, own_folders, {name: _paced(files, await_right) for name, files in parts.items()})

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
    """Pauses before each file and each chunk, and after the last, upon which the earlier copy is removed."""

    def each(items: Iterable[T]) -> Iterator[T]:
        for item in items:
            pause()
            yield item
        pause()

    return ((file, each(content)) for file, content in each(files))


def _replace(launch: Launch, place: ResolvedStorage, own_folders: Sequence[Path], parts: dict[str, Files]) -> int:
    """Returns how many links were left out."""
    if place.s3:
        bucket = Bucket(place, launch.credentials[place.storage])
        return sum(replace_in_bucket(bucket, f"{place.path}/{name}", files) for name, files in parts.items())
    with open_place(place, own_folders, create=True) as folder:
        for name, files in parts.items():
            replace_in_folder(folder, name, files)
    return 0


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
        withheld.update(credentials := set(credential_files(store, artifact)))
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
