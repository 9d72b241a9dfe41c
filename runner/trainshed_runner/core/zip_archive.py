"""Packs a dataset's folder, for a layout whose scripts unzip their data themselves."""

import os
import zipfile
from collections.abc import Callable
from pathlib import Path


def zip_folder(folder: Path, archive: Path, checkpoint: Callable[[], None]) -> None:
    """Uncompressed. A link to a file in the folder becomes a copy, and other links are left out."""
    real = folder.resolve()
    with zipfile.ZipFile(archive, "w", strict_timestamps=False) as packed:
        for parent, folders, files in os.walk(folder):
            for path in (Path(parent, name) for name in sorted(folders + files)):
                checkpoint()
                is_file = path.is_file() and path.resolve().is_relative_to(real)
                if is_file or (path.is_dir() and not path.is_symlink()):
                    packed.write(path, path.relative_to(folder))
    archive.chmod(0o644)
