"""A local run's code and data, straight from this machine's folders."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from trainshed._job_file import WrittenFile
from trainshed._transfer.local_files import LocalFile, scan_code
from trainshed_launch.launch_spec import data_volume
from trainshed_launch.layouts.names import stems
from trainshed_proto.errors import BadInputError
from trainshed_proto.files import archive_kind
from trainshed_proto.sources import PathSource
from trainshed_proto.spec import JobSpec
from trainshed_runner.core.replica_folders import ReplicaFolders
from trainshed_runner.core.zip_archive import zip_folder
from trainshed_shared.archives import unpack


def stage_local_files(replica_folders: ReplicaFolders, written: WrittenFile) -> None:
    spec = replica_folders.launch.spec
    if isinstance(spec.code, str):
        code = written.local_path("code", spec.code)
        if not _unpack_if_archive("code", code, replica_folders.volume("code")):
            _copy(scan_code(code, written.secret_files), replica_folders.volume("code"))
    for channel, source in spec.datasets.items():
        assert isinstance(source, PathSource)
        field = f"datasets.{channel}.path"
        path, volume = written.local_path(field, source.path), replica_folders.volume(data_volume(channel))
        form = replica_folders.launch_spec.data_form
        if path.is_dir():
            replica_folders.lend(data_volume(channel), path)
        elif not (source.unpack and form == "unpacked" and _unpack_if_archive(field, path, volume)):
            _copy([LocalFile(path.name, str(path))], volume)
        if form == "archive" and channel not in replica_folders.launch.inputs.archives:
            (packed := replica_folders.folder / "packed" / channel).mkdir(parents=True)
            name = f"{stems(replica_folders.launch)[channel]}.zip"
            zip_folder(replica_folders.volume(data_volume(channel)), packed / name, lambda: None)
            replica_folders.lend(data_volume(channel), packed)


def local_archives(spec: JobSpec, written: WrittenFile) -> dict[str, str]:
    sources = {channel: source for channel, source in spec.datasets.items() if isinstance(source, PathSource)}
    paths = {channel: written.local_path(f"datasets.{channel}.path", each.path) for channel, each in sources.items()}
    return {channel: path.name for channel, path in paths.items() if path.is_file() and archive_kind(path.name)}


def _unpack_if_archive(field: str, path: Path, folder: Path) -> bool:
    kind = archive_kind(path.name) if path.is_file() else None
    if kind:
        folder.mkdir(parents=True)
        try:
            with path.open("rb") as source:
                unpack(source, kind, path.stat().st_size, folder, lambda: None)
        except BadInputError as error:
            raise BadInputError.at(field, error.detail) from None
    return kind is not None


def _copy(files: Sequence[LocalFile], folder: Path) -> None:
    for file in files:
        path = folder / file.path
        (path if file.type == "folder" else path.parent).mkdir(parents=True, exist_ok=True)
        if file.target:
            path.symlink_to(file.target)
        elif file.type == "file":
            shutil.copyfile(file.source, path)
            path.chmod(0o755 if file.executable else 0o644)
