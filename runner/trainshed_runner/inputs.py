"""Puts a replica's code, data, weights and earlier outputs in place."""

import hashlib
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from trainshed_launch.launch_spec import data_volume
from trainshed_launch.layouts.names import stems
from trainshed_proto.errors import blaming
from trainshed_proto.files import Artifact
from trainshed_proto.limits import CHUNK_BYTES
from trainshed_proto.sources import split_reference
from trainshed_runner.compile_caches import CompileCaches
from trainshed_runner.core.environments.local_packages import add_built_files
from trainshed_runner.core.environments.staging import stage_environment
from trainshed_runner.core.staging import Staging
from trainshed_runner.core.zip_archive import zip_folder
from trainshed_runner.foreign_archives import cached_without_credentials
from trainshed_runner.outputs import cached_checkpoints
from trainshed_runner.outputs.watched import within_workdir
from trainshed_runner.outputs.workdir import note_baseline, put_back
from trainshed_runner.storages.staging import copy_from_s3, stage_storages
from trainshed_shared.artifacts.extraction import content_key, extract, write_entries
from trainshed_shared.artifacts.manifest import read_manifest
from trainshed_shared.artifacts.selection import select_parts
from trainshed_shared.folders import remove_tree
from trainshed_shared.store import BlobStore


def stage(staging: Staging, store: BlobStore) -> None:
    """It can be called again after it has failed."""
    replica_folders = staging.replica_folders
    launch, code = replica_folders.launch, replica_folders.launch.inputs.code
    if code or launch.checkpoint:
        remove_tree(replica_folders.volume("code"))
    if code:
        _write_code(staging, store, code, replica_folders.volume("code"))
        note_baseline(replica_folders.folder)
    if launch.checkpoint:
        _restore(staging, store, launch.checkpoint)
    lend(staging, store)
    add_built_files(replica_folders)
    caches = CompileCaches(replica_folders.folder, launch, replica_folders.host.hardware, store, staging.notice)
    caches.restore(replica_folders.software)
    replica_folders.finish_staging()


def lend(staging: Staging, store: BlobStore) -> None:
    """All that is mounted from outside the replica's folder. It changes none of the replica's own files."""
    replica_folders = staging.replica_folders
    inputs = replica_folders.launch.inputs
    for channel, artifact in inputs.datasets.items():
        replica_folders.lend(data_volume(channel), _cached_dataset(staging, store, channel, artifact))
    if inputs.pretrained:
        replica_folders.lend("pretrained", _cached_weights(staging, store))
    replica_folders.lend("home-cache", _cached_home(staging))
    stage_storages(staging)
    _stage_environment(staging, store)


def prefetch_steps(staging: Staging, store: BlobStore, room: int) -> Iterator[Callable[[], object]]:
    """The parts of `stage` that only fill the node's cache. A storage may take `room` bytes."""
    inputs = staging.replica_folders.launch.inputs
    for channel, artifact in inputs.datasets.items():
        yield partial(_cached_dataset, staging, store, channel, artifact)
    if inputs.pretrained:
        yield partial(_cached_weights, staging, store)
    if inputs.code:
        yield partial(_cached_artifact, staging, store, "code", inputs.code)
    if inputs.environment and not inputs.environment.prefix:
        yield partial(_stage_environment, staging, store)
    for place in (*inputs.storage_datasets.values(), *inputs.mounts.values()):
        if place.s3:
            yield partial(copy_from_s3, staging, place, room)
    if checkpoint := staging.replica_folders.launch.checkpoint:
        yield partial(_prefetch_checkpoint, staging, store, checkpoint)


def _write_code(staging: Staging, store: BlobStore, code: Artifact, folder: Path) -> None:
    """Small code changes with each edit, so the cache would mostly double the writing. A prefetch does cache it."""
    if code.archive or code.size > CHUNK_BYTES or staging.cache.has(_key_of(code)):
        shutil.copytree(_cached_artifact(staging, store, "code", code), folder, symlinks=True)
        return
    folder.mkdir(parents=True)
    folder.chmod(0o755)
    with blaming("code"):
        extract(store, code, folder, staging.checkpoint)


def _stage_environment(staging: Staging, store: BlobStore) -> None:
    inputs = staging.replica_folders.launch.inputs
    code = inputs.code if inputs.environment else None
    stage_environment(staging, _cached_artifact(staging, store, "code", code) if code else None)


def _cached_weights(staging: Staging, store: BlobStore) -> Path:
    pretrained = staging.replica_folders.launch.inputs.pretrained

    def fill(folder: Path) -> None:
        write_entries(store, select_parts(store, pretrained), folder, staging.checkpoint)

    parts = repr([(part.artifact.digest, part.path, *part.withheld) for part in pretrained])
    with blaming("pretrained"):
        return staging.cached(f"weights-{_hash(parts)}", fill)


def _cached_home(staging: Staging) -> Path:
    """A user who is given another uid begins a new one, since the files in the old one are not theirs."""
    owner, user = staging.replica_folders.cache_owner, staging.replica_folders.setup.user
    key = f"user-{_hash(f'{owner} {user.uid}' if user else owner)}"
    return staging.cached(key, lambda _: None, grows=True)


def _cached_artifact(staging: Staging, store: BlobStore, field: str, artifact: Artifact) -> Path:
    with blaming(field):
        return staging.cached(_key_of(artifact), lambda folder: extract(store, artifact, folder, staging.checkpoint))


def _key_of(artifact: Artifact) -> str:
    return f"tree-{content_key(artifact)}"


def _cached_dataset(staging: Staging, store: BlobStore, channel: str, artifact: Artifact) -> Path:
    launch = staging.replica_folders.launch
    field, form = f"datasets.{channel}", staging.replica_folders.launch_spec.data_form
    if channel in launch.inputs.without_credentials:
        with blaming(field):
            return cached_without_credentials(staging, store, artifact)
    if form != "unpacked" and artifact.archive:
        packed = artifact.model_copy(update={"archive": None, "digest": f"packed-{artifact.digest}"})
        return _cached_artifact(staging, store, field, packed)
    if artifact.archive:
        files = _cached_artifact(staging, store, field, artifact)
    else:
        with blaming(field):
            files = staging.cached(
                f"tree-{artifact.digest}", partial(_write_dataset, staging, store, channel, artifact)
            )
    if form != "archive" or channel in launch.inputs.archives:
        return files
    name = f"{stems(launch)[channel]}.zip"
    with blaming(field):
        key = f"zip-{_hash(content_key(artifact) + name)}"
        return staging.cached(key, lambda folder: zip_folder(files, folder / name, staging.checkpoint))


def _write_dataset(staging: Staging, store: BlobStore, channel: str, artifact: Artifact, folder: Path) -> None:
    launch = staging.replica_folders.launch
    source = launch.spec.datasets.get(channel)
    series = split_reference(source)[0] if isinstance(source, str) else (launch.owner, channel)
    with staging.earlier_version(series, folder) as earlier:
        changed = (
            entry
            for entry in read_manifest(store, artifact.manifest)
            if entry.type != "file"
            or not earlier.link(entry.path, (entry.checksums, entry.executable, entry.modified_ns))
        )
        write_entries(store, changed, folder, staging.checkpoint)


def _prefetch_checkpoint(staging: Staging, store: BlobStore, checkpoint: Artifact) -> None:
    entries = (entry for entry in read_manifest(store, checkpoint.manifest) if entry.aside in (None, "workdir"))
    staging.keys.extend(cached_checkpoints.fetch_beforehand(staging.cache, store, entries, staging.checkpoint))


def _restore(staging: Staging, store: BlobStore, checkpoint: Artifact) -> None:
    entries, volume = list(read_manifest(store, checkpoint.manifest)), staging.replica_folders.volume
    beside_code = [within_workdir(entry) for entry in entries if entry.aside == "workdir"]
    for name, own in (("output", [entry for entry in entries if not entry.aside]), ("restored", beside_code)):
        remove_tree(volume(name))
        volume(name).mkdir()
        cached_checkpoints.restore(staging.cache, store, own, volume(name), staging.checkpoint)
    put_back(staging.replica_folders.folder, volume("restored"), [entry.path for entry in beside_code])


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:40]
