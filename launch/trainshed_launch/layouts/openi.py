"""OpenI's GPU clusters: its own, and those of C2Net."""

from dataclasses import replace
from pathlib import PurePosixPath

from trainshed_launch.launch_spec import LaunchSpec, Mount, data_volume
from trainshed_launch.layouts.c2net_tools import with_c2net_package, with_uploader
from trainshed_launch.layouts.names import code_name, stems, weights_name
from trainshed_launch.layouts.places import Places, launch_spec_for, named_folders, passing, with_room_beside_data
from trainshed_proto.launch import Launch


def lay_out_openi(launch: Launch, root: PurePosixPath) -> LaunchSpec:
    places = Places(
        code=root / "code",
        output=root / ("result" if launch.spec.kind == "evaluation" else "model"),
        data=_data_folders(launch, root / "dataset"),
        pretrained=root / "pretrainmodel",
        home=root / "root",
        cache=root / "cache",
        tmp=root / "tmp",
    )
    launch_spec = _launch_spec(launch, root, places, with_ckpt_url=launch.spec.kind != "evaluation")
    return launch_spec if len(places.data) == 1 else launch_spec.with_mounts(Mount("datasets", root / "dataset"))


def lay_out_c2net(launch: Launch, root: PurePosixPath) -> LaunchSpec:
    tmp = root / "tmp"
    data = _data_folders(launch, tmp / "dataset")
    tars = [channel for channel, name in launch.inputs.archives.items() if name.endswith(".tar.gz")]
    places = Places(
        code=tmp / "code" / code_name(launch).lower(),
        output=tmp / "output",
        data=data | dict.fromkeys(tars, tmp / "dataset"),
        pretrained=tmp / "pretrainmodel",
        home=root / "root",
        cache=root / "cache",
        tmp=tmp,
    )
    launch_spec = _launch_spec(launch, root, places, with_ckpt_url=True)
    lone_tar = data_volume(tars[0]) if tars and len(data) == 1 else None
    mounts = [
        replace(mount, skips_top=mount.volume == lone_tar) if mount.target.is_relative_to(tmp) else mount
        for mount in with_room_beside_data(launch_spec).mounts
    ]
    if launch.spec.kind == "evaluation":
        mounts.append(Mount("output", root / "result"))
    return replace(launch_spec, mounts=mounts, folders=[tmp / "dataset", places.pretrained])


def _data_folders(launch: Launch, folder: PurePosixPath) -> dict[str, PurePosixPath]:
    names = stems(launch)
    return {channel: folder if len(names) == 1 else folder / stem for channel, stem in names.items()}


def _launch_spec(launch: Launch, root: PurePosixPath, places: Places, *, with_ckpt_url: bool) -> LaunchSpec:
    spec, values = launch.spec, named_folders(launch, places)
    launch_spec = launch_spec_for(launch, places)
    if spec.pretrained and with_ckpt_url and not spec.arguments.pretrained:
        values["ckpt_url"] = str(places.pretrained / weights_name(launch))
    if spec.pretrained and spec.kind == "evaluation":
        values |= {} if spec.arguments.pretrained else {"modelname": weights_name(launch) or "."}
        launch_spec = launch_spec.with_mounts(Mount("pretrained", root / "model", read_only=True))
    launch_spec = with_uploader(launch_spec, places.tmp / "script_for_grampus/uploader_for_gpu")
    return passing(launch, with_c2net_package(launch, launch_spec, root), values, spec.hyperparameters)
