"""Lists the local files that an upload will hold."""

import logging
import operator
import os
import posixpath
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from trainshed._transfer.checkout import Checkout, repository_of
from trainshed._transfer.gitignore import IgnoreRules
from trainshed_proto import limits
from trainshed_proto.errors import BadInputError, TooLargeError
from trainshed_proto.lfs import POINTER_SIZES, parse_pointer
from trainshed_proto.omissions import Omissions, Reason
from trainshed_proto.paths import check_path, decode_name, link_destination
from trainshed_proto.text import name_decoder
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
    mend = "Add what the job does not need to .gitignore, stop tracking it in git, and give data as a dataset."
    files = _Scanner(root, code=True, follow_links=follow_links, leave_out=leave_out).scan()
    return _within_limits(root, _or_emptied(files, root, leave_out), limits.CODE_FILES, limits.CODE_BYTES, mend)


def scan_data(root: Path, *, follow_links: bool = False) -> list[LocalFile]:
    files = _Scanner(root, code=False, follow_links=follow_links, leave_out=()).scan()
    repository = repository_of(root.resolve())
    if repository and root.is_dir() and (repository / ".gitattributes").exists():  # such as a clone from a model hub
        checkout = Checkout.read(root.resolve())
        files = (_with_lfs_content(file, checkout) if file.source in checkout.tracked else file for file in files)
    return _within_limits(root, files, limits.UPLOAD_FILES, limits.UPLOAD_BYTES, "Split it into several datasets.")


def _or_emptied(files: Iterator[LocalFile], root: Path, leave_out: Sequence[Path]) -> Iterator[LocalFile]:
    """Yield the files.

    If the folder holds only a job file with secrets, yield that one empty, as an upload needs a file.
    """
    if first := next(files, None):
        yield first
        yield from files
    else:
        yield from (LocalFile(path.name, os.devnull) for path in leave_out if path.resolve().parent == root.resolve())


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


class _Scope(NamedTuple):
    """What decides which of a folder's entries are code."""

    checkout: Checkout
    rules: IgnoreRules
    is_ignored: bool = False  # git ignores the folder itself, so only its tracked files count


class _Scanner:
    def __init__(self, root: Path, *, code: bool, follow_links: bool, leave_out: Sequence[Path]) -> None:
        self._given, self._root, self._code, self._follow_links = root, root.resolve(), code, follow_links
        self._leave_out = {str(path.resolve()) for path in leave_out}
        self._omissions = Omissions()

    def scan(self) -> Iterator[LocalFile]:
        root = self._root
        if root.is_dir():
            yield from self._folder(
                root, "", _Scope(Checkout.read(root), IgnoreRules.above(root)) if self._code else None
            )
        elif root.is_file():
            yield _plain_file(check_path(decode_name(os.fsencode(self._given.name))), str(root), root.stat())
        else:
            raise BadInputError(f"{self._given} is not a file or a folder. Check the path.")
        for line in self._omissions.lines():
            log.warning(line)

    def _folder(self, folder: Path, prefix: str, scope: _Scope | None) -> Iterator[LocalFile]:
        with os.scandir(folder) as listing:
            found = list(listing)
        decode = name_decoder((os.fsencode(entry.name) for entry in found), strict=not self._code)
        entries = [(each.name if each.name.isascii() else decode(os.fsencode(each.name)), each) for each in found]
        scope = scope and _entering(scope, folder, prefix, {name for name, _ in entries})
        for name, entry in sorted(entries, key=operator.itemgetter(0)):
            inner = scope and self._admit(entry, prefix + name, scope)
            if scope and not inner:
                continue
            if entry.is_file(follow_symlinks=False):  # nearly all, so they take the short way
                file = _plain_file(check_path(prefix + name), entry.path, entry.stat())
                yield _with_lfs_content(file, scope.checkout) if scope else file
            else:
                yield from self._entry(entry, check_path(prefix + name), inner)

    def _entry(self, entry: os.DirEntry[str], path: str, scope: _Scope | None) -> Iterator[LocalFile]:
        if entry.is_symlink():
            if (target := self._target_inside(Path(entry.path), path)) is not None:
                yield LocalFile(path, entry.path, "link", target=target)
                return
            if self._code and not self._follow_links:
                self._omissions.add(Reason.OUTSIDE, path)
                return
            if not self._follow_links:
                raise ValueError(
                    f"the link {path!r} points outside the folder. To send what it points to, "
                    "use `trainshed dataset upload --follow-links`."
                )
            if entry.is_dir() and Path(entry.path).parent.resolve().is_relative_to(Path(entry.path).resolve()):
                raise ValueError(f"the link {path!r} leads to a folder that holds it. Remove it.")
        if entry.is_dir():
            inside = self._folder(Path(entry.path), f"{path}/", scope)
            yield next(inside, LocalFile(path, entry.path, "folder"))
            yield from inside
        elif entry.is_file():
            yield _plain_file(path, entry.path, entry.stat())
        else:
            self._omissions.add(Reason.SPECIAL, path)

    def _target_inside(self, link: Path, path: str) -> str | None:
        """The link's target as a relative path, if it leads into the folder, even by an absolute path or a detour."""
        target = decode_name(os.fsencode(link.readlink().as_posix()))
        if link_destination(path, target) is not None:
            return target
        destination = Path(os.path.realpath(link))  # pathlib raises on a loop
        if not destination.is_relative_to(self._root):
            return None
        inside = decode_name(os.fsencode(destination.relative_to(self._root).as_posix()))
        return posixpath.relpath(f"/{inside}", posixpath.dirname(f"/{path}"))

    def _admit(self, entry: os.DirEntry[str], path: str, scope: _Scope) -> _Scope | None:
        """The scope for what is inside an entry that counts as code. Otherwise None, and the omission is noted."""
        if entry.name == ".git":
            return None
        is_folder = entry.is_dir(follow_symlinks=False)
        is_ignored = scope.is_ignored or scope.rules.ignores(Path(entry.path), is_folder=is_folder)
        if entry.path in self._leave_out:
            reason = Reason.SECRET
        elif is_ignored and entry.path not in scope.checkout.tracked:
            reason = Reason.IGNORED
        elif is_folder and Path(entry.path, "pyvenv.cfg").exists():
            reason = Reason.ENVIRONMENT
        else:
            return scope._replace(is_ignored=is_ignored)
        self._omissions.add(reason, path + "/" * is_folder)
        return None


def _entering(scope: _Scope, folder: Path, prefix: str, names: set[str]) -> _Scope:
    if prefix and str(folder) in scope.checkout.submodules and not names - {".git"}:
        raise ValueError(
            f"the submodule {prefix[:-1]!r} is empty. Run `git submodule update --init --recursive`, "
            "or remove its folder if the job does not need it."
        )
    checkout = Checkout.read(folder) if prefix and ".git" in names else scope.checkout
    return scope._replace(checkout=checkout, rules=scope.rules.entering(folder))


def _with_lfs_content(file: LocalFile, checkout: Checkout) -> LocalFile:
    pointer = parse_pointer(Path(file.source).read_bytes()) if file.size in POINTER_SIZES else None
    if pointer is None:
        return file
    if (content := checkout.lfs_content(pointer)) is None:
        raise ValueError(
            f"{file.path!r} is only a Git LFS pointer. Run `git lfs pull`, or remove it if the job does not need it."
        )
    return file._replace(source=str(content), size=pointer.size)


def _plain_file(path: str, source: str, status: os.stat_result) -> LocalFile:
    return LocalFile(path, source, "file", status.st_size, bool(status.st_mode & 0o100))
