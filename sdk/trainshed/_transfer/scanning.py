"""Lists the local files that an upload will hold."""

import logging
import operator
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from trainshed._transfer.ignoring import IgnoreRules
from trainshed_proto import limits
from trainshed_proto.errors import BadInputError, TooLargeError
from trainshed_proto.paths import check_path, decode_name, link_destination
from trainshed_proto.units import format_size

log = logging.getLogger("trainshed")


class LocalFile(NamedTuple):
    path: str
    source: str
    type: Literal["file", "link", "folder"] = "file"
    size: int = 0
    executable: bool = False
    target: str | None = None


def scan_code(root: Path, leave_out: Sequence[Path] = (), *, follow_links: bool = False) -> list[LocalFile]:
    mend = "Add what the job does not need to .gitignore, and give data as a dataset."
    files = _Scanner(root, code=True, follow_links=follow_links, leave_out=leave_out).scan()
    return _within_limits(root, files, limits.CODE_FILES, limits.CODE_BYTES, mend)


def scan_data(root: Path, *, follow_links: bool = False) -> list[LocalFile]:
    files = _Scanner(root, code=False, follow_links=follow_links, leave_out=()).scan()
    return _within_limits(root, files, limits.UPLOAD_FILES, limits.UPLOAD_BYTES, "Split it into several datasets.")


def _within_limits(
    root: Path, files: Iterator[LocalFile], most_files: int, most_bytes: int, mend: str
) -> list[LocalFile]:
    found, size = [], 0
    try:
        for file in files:
            found.append(file)
            size += file.size
            if len(found) > most_files or size > most_bytes:
                raise TooLargeError(f"{root} holds more than {most_files:,} files or {format_size(most_bytes)}. {mend}")
    except OSError as error:
        raise BadInputError(f"Cannot read {error.filename}: {error.strerror}.") from None
    except ValueError as error:
        raise BadInputError(f"In {root}, {error}") from None
    if not found:
        raise BadInputError(f"{root} holds no file to upload. Check the path, and .gitignore if it is code.")
    return found


class _Scanner:
    def __init__(self, root: Path, *, code: bool, follow_links: bool, leave_out: Sequence[Path]) -> None:
        self._root, self._code, self._follow_links = root, code, follow_links
        self._leave_out = {str(path.resolve()) for path in leave_out}

    def scan(self) -> Iterator[LocalFile]:
        root = self._root.resolve()
        if root.is_dir():
            yield from self._folder(root, "", IgnoreRules.above(root) if self._code else IgnoreRules())
        elif root.is_file():
            yield _plain_file(check_path(decode_name(os.fsencode(self._root.name))), str(root), root.stat())
        else:
            raise BadInputError(f"{self._root} is not a file or a folder. Check the path.")

    def _folder(self, folder: Path, prefix: str, rules: IgnoreRules) -> Iterator[LocalFile]:
        rules = rules.entering(folder) if self._code else rules
        with os.scandir(folder) as listing:
            entries = sorted([(_name_of(entry), entry) for entry in listing], key=operator.itemgetter(0))
        for name, entry in entries:
            if self._code and self._is_not_code(entry, rules):
                continue
            if entry.is_file(follow_symlinks=False):  # nearly all, so they take the short way
                yield _plain_file(check_path(prefix + name), entry.path, entry.stat())
            else:
                yield from self._entry(entry, check_path(prefix + name), rules)

    def _entry(self, entry: os.DirEntry[str], path: str, rules: IgnoreRules) -> Iterator[LocalFile]:
        if entry.is_symlink():
            target = decode_name(os.fsencode(Path(entry.path).readlink().as_posix()))
            if link_destination(path, target) is not None:
                yield LocalFile(path, entry.path, "link", target=target)
                return
            if self._code and not self._follow_links:
                log.warning("Left out %r: it is a link that points outside the code.", path)
                return
            if not self._follow_links:
                raise ValueError(
                    f"the link {path!r} points outside the folder. To send what it points to, "
                    "use `trainshed dataset upload --follow-links`."
                )
            if entry.is_dir() and Path(entry.path).parent.resolve().is_relative_to(Path(entry.path).resolve()):
                raise ValueError(f"the link {path!r} leads to a folder that holds it. Remove it.")
        if entry.is_dir():
            inside = self._folder(Path(entry.path), f"{path}/", rules)
            yield next(inside, LocalFile(path, entry.path, "folder"))
            yield from inside
        elif entry.is_file():
            yield _plain_file(path, entry.path, entry.stat())
        else:
            log.warning("Left out %r: it is not a plain file.", path)

    def _is_not_code(self, entry: os.DirEntry[str], rules: IgnoreRules) -> bool:
        is_folder = entry.is_dir(follow_symlinks=False)
        if (
            entry.name == ".git"
            or entry.path in self._leave_out
            or rules.ignores(Path(entry.path), is_folder=is_folder)
        ):
            return True
        if is_folder and Path(entry.path, "pyvenv.cfg").exists():
            log.warning("Left out %r: it is a virtual environment.", entry.name)
            return True
        return False


def _name_of(entry: os.DirEntry[str]) -> str:
    return entry.name if entry.name.isascii() else decode_name(os.fsencode(entry.name))


def _plain_file(path: str, source: str, status: os.stat_result) -> LocalFile:
    return LocalFile(path, source, "file", status.st_size, bool(status.st_mode & 0o100))
