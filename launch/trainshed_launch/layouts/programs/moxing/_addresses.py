"""Turns an `obs://` or `s3://` address into a path in one of the job's folders."""

import errno
import json
import os
import posixpath
import re
from typing import Any, Dict, Optional, Tuple

_ADDRESS = re.compile(r"(?is)(?:obs|s3):/+(.*)")  # pathlib leaves one slash

with open(os.path.join(os.path.dirname(__file__), "addresses.json"), encoding="utf-8") as _table:
    _PLACES: Dict[str, Dict[str, Any]] = json.load(_table)


def is_address(url: Any) -> bool:
    return _key(url) is not None


def to_path(url: Any, writing: bool = False) -> str:
    """A local path stays as it is."""
    if not is_address(url):
        return str(os.fspath(url))
    place, rest = _find(url)
    if place is None:
        advice = "Not among this job's inputs and outputs. Use the addresses in its arguments, or mount it under /obs"
        raise FileNotFoundError(errno.ENOENT, advice, str(url))
    if writing and not place["writable"]:
        raise PermissionError(errno.EROFS, "The job's inputs are read-only", str(url))
    return str(place["folder"] + rest)


def to_new_path(url: Any) -> str:
    """The local path for a file about to be written. Its folders are made, since an object store would need none."""
    path = to_path(url, writing=True)
    os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
    return path


def is_output(url: Any) -> bool:
    place = _find(url)[0]
    return bool(place and place["saved"])


def _key(url: Any) -> Optional[str]:
    text = os.fspath(url) if isinstance(url, os.PathLike) else url
    match = _ADDRESS.match(text) if isinstance(text, str) else None
    return posixpath.normpath(match.group(1)) if match else None


def _find(url: Any) -> Tuple[Optional[Dict[str, Any]], str]:
    key = _key(url) or ""
    for prefix in sorted(_PLACES, key=len, reverse=True):
        if (key + "/").startswith(prefix + "/"):
            return _PLACES[prefix], key[len(prefix) :]
    return None, ""
