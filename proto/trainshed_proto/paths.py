"""The rules for a file's name inside an upload, an archive or an output folder."""

import posixpath
import re

from trainshed_proto.limits import PATH_BYTES
from trainshed_proto.text import name_decoder

_PLAINLY_FINE = re.compile(r"(?=.{1,255}\Z)\w[\w.-]*(?:/\w[\w.-]*)*", re.ASCII)


def check_path(path: str) -> str:
    """Accept only a normal, relative path that stays inside its folder."""
    if _PLAINLY_FINE.fullmatch(path):
        return path
    parts = path.split("/")
    if path.startswith("/") or ".." in parts:
        raise ValueError(f"{path!r} points outside its folder.")
    if "" in parts or "." in parts or re.search("[\0\ud800-\udfff]", path):
        raise ValueError(f"{path!r} is not a usable file name.")
    if len(path.encode()) > PATH_BYTES or any(len(part.encode()) > 255 for part in parts):
        raise ValueError(f"{path[:60]!r}... is too long: a path has up to {PATH_BYTES} bytes, a name 255.")
    return path


def link_destination(path: str, target: str) -> str | None:
    """The path that a link at `path` names, or None if it could lead outside the folder.

    `..` is taken only at the target's start. After a name it would climb from wherever that name leads, and
    that name may be a link itself.
    """
    if not re.fullmatch("[^/\0\ud800-\udfff][^\0\ud800-\udfff]*", target) or len(target.encode()) > PATH_BYTES:
        return None
    if ".." in re.sub(r"^(\.\.?(/|$))+", "", target).split("/"):
        return None
    destination = posixpath.normpath(posixpath.join(posixpath.dirname(path), target))
    return None if destination.split("/")[0] == ".." else destination


def decode_name(raw: bytes) -> str:
    """Read one file name that declares no encoding. A name in UTF-8 never changes."""
    return name_decoder([raw])(raw)


def path_order(path: str) -> str:
    """The sort key of manifests: a folder's contents come directly after its own name."""
    return path.replace("/", "\0")


def is_within(path: str, folder: str) -> bool:
    return not folder or path == folder or path.startswith(f"{folder}/")
