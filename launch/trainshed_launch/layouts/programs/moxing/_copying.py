"""Copies between the job's addresses and local paths. A copy to the output has it saved."""

import contextlib
import filecmp
import os
import shutil
import subprocess
import sys
import time
import uuid
from typing import Any, Iterable, List, Optional, Tuple

from ._addresses import is_output, to_new_path, to_path


class _Saving:
    """Limits how often a copy triggers a save, to a tenth of the time.

    A script may copy thousands of files one by one.
    """

    next_time = 0.0

    @classmethod
    def after_copy_to(cls, url: Any, may_wait: bool) -> None:
        start = time.monotonic()
        program = shutil.which("trainshed-save") if is_output(url) else None
        if program and not (may_wait and start < cls.next_time):
            subprocess.call([program])
            cls.next_time = start + 10 * (time.monotonic() - start)


def copy(src_url: Any, dst_url: Any, *_: Any, **__: Any) -> None:
    source = to_path(src_url)
    _copy_file(source, _file_destination(source, dst_url))
    _Saving.after_copy_to(dst_url, may_wait=True)


def copy_parallel(src_url: Any, dst_url: Any, file_list: Optional[Iterable[str]] = None, *_: Any, **__: Any) -> None:
    """Copies a folder's contents, or one file. The destination exists afterwards, even if the source does not."""
    source = to_path(src_url) if src_url else ""
    is_file = os.path.isfile(source)
    if is_file:
        _copy_file(source, _file_destination(source, dst_url))
    else:
        destination = to_path(dst_url, writing=True)
        if source and not os.path.isdir(source):
            print(f"moxing: there is nothing to copy at {src_url!a}.", file=sys.stderr)
        os.makedirs(destination, exist_ok=True)
        folders, files = _contents(source, destination) if file_list is None else ([], list(file_list))
        for folder in folders:
            os.makedirs(os.path.join(destination, folder), exist_ok=True)
        for name in files:
            _copy_file(os.path.join(source, name), to_new_path(os.path.join(destination, name)))
    _Saving.after_copy_to(dst_url, may_wait=is_file)


def _contents(source: str, destination: str) -> Tuple[List[str], List[str]]:
    """The destination may lie in the source, or be the same folder."""
    all_folders, all_files = [], []
    for parent, folders, files in os.walk(source, followlinks=True):
        if os.path.samefile(parent, destination) or _is_reached_in_a_circle(parent, source):
            folders.clear()
            continue
        inner = os.path.relpath(parent, source)
        all_folders.append(inner)
        all_files += [os.path.join(inner, name) for name in files if os.path.isfile(os.path.join(parent, name))]
    return all_folders, all_files


def _is_reached_in_a_circle(folder: str, source: str) -> bool:
    above = os.path.realpath(os.path.dirname(folder)) + "/"
    return folder != source and os.path.islink(folder) and above.startswith(os.path.realpath(folder) + "/")


def _file_destination(source: str, url: Any) -> str:
    if str(url).endswith("/") or os.path.isdir(to_path(url)):
        url = os.path.join(url, os.path.basename(source))
    return to_new_path(url)


def _copy_file(source: str, destination: str) -> None:
    """Whole or not at all, as on an object store. An unchanged file is left alone, and so is not saved again."""
    filecmp.clear_cache()
    if os.path.isfile(destination) and filecmp.cmp(source, destination, shallow=False):
        return
    draft = os.path.join(os.path.dirname(destination), f".{uuid.uuid4().hex}.tmp")
    try:
        shutil.copyfile(source, draft)
        os.replace(draft, destination)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(draft)
