"""The addresses that a job's folders have for our `moxing`, in place of a bucket on OBS."""

import json
import posixpath
from pathlib import PurePosixPath

from trainshed_launch.launch_spec import TOOLS, LaunchSpec
from trainshed_launch.layouts.names import weights_name
from trainshed_launch.layouts.places import Places
from trainshed_launch.layouts.programs import package_of
from trainshed_proto.files import archive_kind
from trainshed_proto.launch import Launch
from trainshed_proto.storages import ResolvedStorage

# No real bucket can have this name, so a script that hands an address to another S3 client reaches nobody's.
_BUCKET = "trainshed_job"
OUTPUT_URL = f"s3://{_BUCKET}/output/"


def data_url(channel: str) -> str:
    return f"s3://{_BUCKET}/data/{channel}/"


def weights_url(launch: Launch) -> str:
    return f"s3://{_BUCKET}/pretrained/{weights_name(launch)}"


def with_moxing(launch: Launch, launch_spec: LaunchSpec, root: PurePosixPath, places: Places) -> LaunchSpec:
    """Storages answer to their own S3 addresses too, and a mount at /obs/BUCKET to that bucket's."""
    spec, inputs = launch.spec, launch.inputs
    folders = {f"{_BUCKET}/output": (places.output, True), f"{_BUCKET}/pretrained": (places.pretrained, False)}
    for channel, folder in places.data.items():
        folders[f"{_BUCKET}/data/{channel}"] = folder, False
        if (place := inputs.storage_datasets.get(channel)) and place.s3:
            is_file = archive_kind(place.path)
            folders[_key(place)] = folder / posixpath.basename(place.path) if is_file else folder, False
    for point, mount in spec.mounts.items():
        keys = [point.removeprefix("/obs/")] if point.startswith("/obs/") else []
        keys += [_key(place)] if (place := inputs.mounts.get(point)) and place.s3 else []
        folders |= dict.fromkeys(keys, (root / point.lstrip("/"), not mount.read_only))
    table = {
        key: {"folder": str(folder), "writable": writable, "saved": folder == places.output}
        for key, (folder, writable) in folders.items()
    }
    files = {**package_of("moxing"), "moxing/addresses.json": json.dumps(table, indent=2)}
    return launch_spec.with_files({root / TOOLS / "lib" / name: text for name, text in files.items()})


def _key(place: ResolvedStorage) -> str:
    return posixpath.join(place.s3 or "", place.path).removeprefix("s3://").rstrip("/")
