"""What OpenI's scripts find on all of its clusters: the uploader, and the settings of the `c2net` package."""

from pathlib import PurePosixPath

from trainshed_launch.launch_spec import LaunchSpec, Mount, data_volume
from trainshed_launch.layouts.names import archive_of, code_name, stems
from trainshed_launch.layouts.programs import source_of
from trainshed_proto.launch import Launch
from trainshed_proto.sources import ModelWeights, split_reference
from trainshed_proto.storages import StorageSource


def with_uploader(launch_spec: LaunchSpec, path: PurePosixPath) -> LaunchSpec:
    return launch_spec.with_files({path: source_of("uploader.sh")})


def with_c2net_package(launch: Launch, launch_spec: LaunchSpec, root: PurePosixPath) -> LaunchSpec:
    """Give the `c2net` package folders of its own, since it writes marks into them and wants each input by name."""
    own, is_packed = root / "opt/c2net", launch_spec.data_form == "archive"
    code, data, models = own / "code", own / "dataset", own / "pretrainmodel"
    mounts = [Mount("c2net", own), Mount("code", code / code_name(launch).lower())]
    for channel, stem in stems(launch).items():
        if is_packed and (archive_of(launch, channel) or not isinstance(launch.spec.datasets[channel], StorageSource)):
            mounts.append(Mount(data_volume(channel), data, read_only=True, by_entry=True))  # the package unpacks it
        else:
            mounts.append(Mount(data_volume(channel), data / stem, read_only=True))
    sources = launch.spec.pretrained
    names = [split_reference(each.model)[0] if isinstance(each, ModelWeights) else each.job for each in sources]
    mounts += [Mount("pretrained", models / name, read_only=True) for name in dict.fromkeys(names)]
    variables = {
        "DATA_DOWNLOAD_METHOD": "MOUNT",
        "LOCAL_CODE_PATH": code,
        "LOCAL_DATASET_PATH": data,
        "LOCAL_PRETRAIN_MODEL_PATH": models,
        "LOCAL_OUTPUT_PATH": launch_spec.target_of("output"),
        "LOCAL_TENSORBOARD_PATH": launch_spec.variables["TENSORBOARD_LOG_PATH"],
        "CODE_NEED_UNZIP": "false",
        "DATASET_NEED_UNZIP": str(is_packed).lower(),
        "PRETRAIN_MODEL_NEED_UNZIP": "false",
    }
    return launch_spec.with_mounts(*mounts).with_variables(variables).with_folders(code, data, models)
