"""Gives a replica's folders the storages that its job reads or mounts."""

import math
import os
import stat
from dataclasses import replace
from functools import cache
from pathlib import Path

from trainshed_launch.launch_spec import data_volume, mount_volume
from trainshed_proto.errors import BadInputError, blaming
from trainshed_proto.storages import ResolvedStorage, overlap
from trainshed_proto.units import counted, format_size
from trainshed_runner.core.replica_folders import ReplicaFolders
from trainshed_runner.core.retries import with_storage_retries
from trainshed_runner.core.staging import Staging
from trainshed_runner.storages.download import download, list_place
from trainshed_runner.storages.shared_folders import open_place, permits, refusal
from trainshed_shared.buckets import Bucket
from trainshed_shared.sandbox import python_prefixes
from trainshed_shared.unix_users import UnixUser


def stage_storages(staging: Staging) -> None:
    replica_folders = staging.replica_folders
    inputs, mounts = replica_folders.launch.inputs, replica_folders.launch.spec.mounts
    if inputs.output:
        with blaming("output"):
            _check_output(replica_folders, inputs.output)
    for point, place in inputs.mounts.items():
        with blaming(f"mounts.{point}"):
            _check_mount_point(replica_folders, point)
            replica_folders.lend_shared(
                mount_volume(point), *_open(staging, place, writing=not mounts[point].read_only)
            )
    for channel, place in inputs.storage_datasets.items():
        with blaming(f"datasets.{channel}"):
            path, descriptor = _open(staging, place, writing=False)
            volume = data_volume(channel)
            if not _is_folder(descriptor):
                volume = _narrow_to_file(replica_folders, volume, path.name)
            replica_folders.lend_shared(volume, path, descriptor)


def _open(staging: Staging, place: ResolvedStorage, *, writing: bool) -> tuple[Path, int]:
    if place.s3:
        path = copy_from_s3(staging, place)
        descriptor = os.open(path, os.O_PATH)
        staging.held.callback(os.close, descriptor)
        return path, descriptor
    user, path = _user_of(staging.replica_folders), Path(place.folder or "", place.path)
    descriptor = staging.held.enter_context(open_place(place, staging.replica_folders.host.own_folders, user))
    if not permits(descriptor, "rx" if _is_folder(descriptor) else "r", user):
        raise refusal(user, "read", path)
    if writing and not permits(descriptor, "w", user):
        raise refusal(user, "write to", path)
    return path, descriptor


def copy_from_s3(staging: Staging, place: ResolvedStorage, room: float = math.inf) -> Path:
    """Refuses to download more than `room` bytes, or than the disk has free."""
    launch = staging.replica_folders.launch
    bucket = Bucket(place, launch.credentials[place.storage])
    notice_once = cache(staging.notice)

    def attempt() -> Path:
        staging.checkpoint()
        listing = list_place(bucket, place, launch.owner, staging.checkpoint)

        def fill(folder: Path) -> None:
            series = (place.endpoint, place.s3, place.path)
            with staging.earlier_version(series, folder) as earlier:
                changed = {path: item for path, item in listing.files.items() if not earlier.link(path, item)}
                lacking = replace(listing, files=changed)
                amount = f"{counted(len(changed), 'file')} ({format_size(lacking.size)})"
                rest = " The node has the others." if len(changed) < len(listing.files) else ""
                notice_once(f"Downloading {amount} from the storage `{place.storage}`.{rest}")
                download(bucket, lacking, folder, staging.checkpoint, room)

        folder = staging.cached(listing.cache_key(place), fill)
        return folder / next(iter(listing.files)) if listing.is_one_file else folder

    return with_storage_retries(attempt, lambda why: notice_once(f"{why} The node keeps trying."))


def _user_of(replica_folders: ReplicaFolders) -> UnixUser | None:
    return replica_folders.sandbox.user if replica_folders.sandbox else None


def _check_output(replica_folders: ReplicaFolders, place: ResolvedStorage) -> None:
    """Better now than after days of training."""
    if place.folder:
        user = _user_of(replica_folders)
        with open_place(place, replica_folders.host.own_folders, user, create=True) as descriptor:
            if not _is_folder(descriptor) or not permits(descriptor, "wx", user):
                raise refusal(user, "write to", Path(place.folder, place.path))


def _check_mount_point(replica_folders: ReplicaFolders, point: str) -> None:
    # The sandbox would make their mount points inside the storage, through whatever links are there.
    environment = replica_folders.launch.inputs.environment
    prefixes = [Path(environment.prefix)] if environment and environment.prefix else []
    for needed in (
        *python_prefixes(),
        *prefixes,
        *replica_folders.host.certificates,
        *replica_folders.host.own_folders,
    ):
        if replica_folders.host.sandbox and overlap(point, needed):
            raise BadInputError(f"It overlaps {needed}, which this node needs. Mount it elsewhere, like /mnt/corpus.")


def _narrow_to_file(replica_folders: ReplicaFolders, volume: str, name: str) -> str:
    """A channel is always a folder, so one file is shown in it under its own name. Returns the file's volume."""
    narrowed = f"{volume}/{name}"
    mounts = [
        replace(mount, volume=narrowed, target=mount.target / name) if mount.volume == volume else mount
        for mount in replica_folders.launch_spec.mounts
    ]
    replica_folders.launch_spec = replace(replica_folders.launch_spec, mounts=mounts)
    return narrowed


def _is_folder(descriptor: int) -> bool:
    return stat.S_ISDIR(os.fstat(descriptor).st_mode)
