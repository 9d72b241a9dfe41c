"""Finds and opens what a job wrote, following no link on the way."""

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_SAFELY = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_NOT_SEARCHED = {".git", "__pycache__", "node_modules", "site-packages"}
_ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}
_DEEPEST = 64


@contextlib.contextmanager
def opened(root: Path, path: str, *, folder: bool = False) -> Iterator[int | None]:
    """The descriptor of a plain file or a folder under `root`, or None if there is none."""
    with contextlib.ExitStack() as stack:
        found = None
        with contextlib.suppress(OSError):
            descriptor = None
            for part in (str(root), *PurePosixPath(path).parts):
                descriptor = os.open(part, _SAFELY, dir_fd=descriptor)
                stack.callback(os.close, descriptor)
            if descriptor is not None and (stat.S_ISDIR if folder else stat.S_ISREG)(os.fstat(descriptor).st_mode):
                found = descriptor
        yield found


def names_in(root: Path, path: str) -> list[str]:
    with opened(root, path, folder=True) as descriptor:
        return [] if descriptor is None else os.listdir(descriptor)  # noqa: PTH208


def event_files(root: Path) -> dict[str, int]:
    """The sizes of TensorBoard's files, by path. What the job has mounted here shows only inside its sandbox."""
    sizes, folders = {}, [""]
    while folders:
        prefix = folders.pop()
        with opened(root, prefix, folder=True) as descriptor, contextlib.suppress(OSError):
            entries = [] if descriptor is None else list(os.scandir(descriptor))
            if prefix and any(entry.name in _ENVIRONMENT_MARKS for entry in entries):
                continue
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    if entry.name not in _NOT_SEARCHED and prefix.count("/") < _DEEPEST:
                        folders.append(f"{prefix}{entry.name}/")
                elif "tfevents" in entry.name and entry.is_file(follow_symlinks=False):
                    sizes[prefix + entry.name] = entry.stat(follow_symlinks=False).st_size
    return sizes
