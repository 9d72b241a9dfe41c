"""A local run's code and data, straight from this machine's folders."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from trainshed._job_file import WrittenFile
from trainshed._transfer.scanning import LocalFile, scan_code
from trainshed_launch.layouts.names import stems
from trainshed_launch.recipe import data_volume
from trainshed_proto.errors import BadInputError
from trainshed_proto.files import archive_kind
from trainshed_proto.sources import PathSource
from trainshed_proto.spec import JobSpec
from trainshed_runner.core.workspace import Workspace
from trainshed_runner.core.zipping import zip_folder
from trainshed_shared.archives import unpack


def stage_local_files(workspace: Workspace, written: WrittenFile) -> None:
    spec = workspace.launch.spec
    if isinstance(spec.code, str):
        code = written.local_path("code", spec.code)
        if not _unpack_if_archive("code", code, workspace.volume("code")):
            _copy(scan_code(code, written.secret_files), workspace.volume("code"))
    for channel, source in spec.datasets.items():
        assert isinstance(source, PathSource)
        field = f"datasets.{channel}.path"
        path, volume = written.local_path(field, source.path), workspace.volume(data_volume(channel))
        form = workspace.recipe.data_form
        if path.is_dir():
            workspace.lend(data_volume(channel), path)
        elif not (source.unpack and form == "unpacked" and _unpack_if_archive(field, path, volume)):
            _copy([LocalFile(path.name, str(path))], volume)
        if form == "archive" and channel not in workspace.launch.inputs.archives:
            (packed := workspace.folder / "packed" / channel).mkdir(parents=True)
            name = f"{stems(workspace.launch)[channel]}.zip"
            zip_folder(workspace.volume(data_volume(channel)), packed / name, lambda: None)
            workspace.lend(data_volume(channel), packed)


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
