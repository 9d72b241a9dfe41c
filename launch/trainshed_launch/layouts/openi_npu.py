"""OpenI's NPU clusters, its own and those of C2Net. Both are ModelArts underneath."""

import json
import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePosixPath

from trainshed_launch.launch_spec import TOOLS, LaunchSpec
from trainshed_launch.layouts import obs
from trainshed_launch.layouts.c2net_tools import with_c2net_package, with_uploader
from trainshed_launch.layouts.modelarts_base import JOB_DIR, NEW_HOME, OLD_HOME, behind_obs, container
from trainshed_launch.layouts.names import archive_of, stems
from trainshed_launch.layouts.places import Places, passing
from trainshed_launch.layouts.programs import source_of
from trainshed_proto.launch import Launch
from trainshed_proto.storages import StorageSource


def lay_out_openi(launch: Launch, root: PurePosixPath) -> LaunchSpec:
    places = behind_obs(launch, root, home=OLD_HOME, code=OLD_HOME / JOB_DIR / "code")
    urls = {stem: obs.data_url(channel) for channel, stem in stems(launch).items()}
    data = {"data_url": next(iter(urls.values()))} if urls else {}
    data |= _multi_data_url(urls) if len(urls) > 1 else {}
    return _finish(launch, container(launch, root, places), root, places, data)


def lay_out_c2net(launch: Launch, root: PurePosixPath) -> LaunchSpec:
    places = behind_obs(launch, root, home=NEW_HOME, code=PurePosixPath("cache/code"))
    places = replace(places, output=places.cache / "output")
    urls = {}
    for channel, stem in stems(launch).items():
        is_stored = isinstance(launch.spec.datasets[channel], StorageSource)
        archive = archive_of(launch, channel) or ("" if is_stored else f"{stem}.zip")
        urls[archive or stem] = obs.data_url(channel) + archive
    spare = root / TOOLS / "spare"
    launch_spec = replace(container(launch, root, places), data_form="archive")
    launch_spec = launch_spec.with_files({spare / "unzip": source_of("unzip.sh")})
    launch_spec = launch_spec.with_prelude(f'command -v unzip >/dev/null || PATH="$PATH":{shlex.quote(str(spare))}')
    return _finish(launch, launch_spec, root, places, _multi_data_url(urls) if urls else {})


def _multi_data_url(urls: Mapping[str, str]) -> dict[str, str]:
    entries = [{"dataset_name": name, "dataset_url": url} for name, url in urls.items()]
    return {"multi_data_url": json.dumps(entries, ensure_ascii=False)}


def _finish(
    launch: Launch, launch_spec: LaunchSpec, root: PurePosixPath, places: Places, data: Mapping[str, str]
) -> LaunchSpec:
    spec, names = launch.spec, launch.spec.arguments
    renamed = {name: obs.data_url(channel) for channel, name in names.datasets.items() if channel in spec.datasets}
    folders = {**(renamed or data)}
    folders[names.output or ("result_url" if spec.kind == "evaluation" else "train_url")] = obs.OUTPUT_URL
    if spec.pretrained:
        folders[names.pretrained or "ckpt_url"] = obs.weights_url(launch)
    launch_spec = with_uploader(launch_spec, places.cache / "script_for_grampus/uploader_for_npu")
    target = {"device_target": "Ascend" if launch.allocation.npus else "CPU"}
    return passing(launch, with_c2net_package(launch, launch_spec, root), folders, {**target, **spec.hyperparameters})
