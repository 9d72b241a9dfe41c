"""Tells credential files by name and content, also inside archives and the archives within those."""

import contextlib
import functools
import re
import shutil
from collections.abc import Iterable
from tempfile import SpooledTemporaryFile, gettempdir
from typing import IO, Literal

from trainshed_proto.credentials import holds_secrets, is_credential_file
from trainshed_proto.documents import parse_document
from trainshed_proto.errors import BadInputError, TooLargeError
from trainshed_proto.files import ArchiveKind, FileInfo, archive_kind, is_other_archive
from trainshed_proto.limits import CHUNK_BYTES, KIB
from trainshed_shared import archives, other_archives

SearchedKind = ArchiveKind | Literal["other"]
UNSEARCHABLE = (TooLargeError, other_archives.UnreadableError)

_DEEPEST = 4  # archives within each other
_LARGEST_BYTES, _HEADER_BYTES = 64 * KIB, 512
_WEIGHTS_NAMED_TAR = re.compile(r"\.(pth?|ckpt)\.tar\Z", re.IGNORECASE)
# Only files with these names are opened, so that a dataset of a million small files is not read whole.
_MAY_HOLD_KEY = re.compile(
    r"(\.(pem|key|p8)|(\A|[/._-])(key|creds?|credentials?|secrets?|rsa|ed25519|service[_-]?account)"
    r"([._-][^/.]+)?(\.json|\.txt)?|-[0-9a-f]{12}\.json)\Z",
    re.IGNORECASE,
)
_MAY_BE_JOB_FILE = re.compile(r"(\.ya?ml|job[^/]*\.json)\Z", re.IGNORECASE)
_MAY_BE_TOKEN = re.compile(r"(\A|[/._-])token(\.txt)?\Z", re.IGNORECASE)  # as in any folder that HF_HOME names
_TOKEN = re.compile(rb"\s*+(hf|ts)_\w{16,}+\s*+")  # Hugging Face's, or ours
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z0-9 ]*PRIVATE KEY( BLOCK)?-----")


class Search:
    """One look through one archive. All that it unpacks, at any depth, counts against one limit."""

    def __init__(self, most_bytes: int) -> None:
        self._left = most_bytes
        self.is_whole = True  # no inner archive was past a limit

    def paths_in(self, source: IO[bytes], kind: SearchedKind, depth: int = 1) -> list[str]:
        """Raises one of UNSEARCHABLE if it cannot be searched to its end."""
        wanted = functools.partial(self.is_credential, depth=depth)
        if kind == "other":
            kind = other_archives.misnamed_kind(source) or kind
        if kind != "other":
            return archives.search(source, kind, wanted, self._left, self._spend)
        with other_archives.files_of(source) as files:
            for file, content in files:
                self._spend(_HEADER_BYTES + file.size)
                if wanted(file, content):
                    return [file.path]  # it is never unpacked, so one is enough to withhold it
        return []

    def is_credential(self, file: FileInfo, content: Iterable[bytes], depth: int = 1) -> bool:
        """Of an entry of the archive. An inner archive is one if it holds one, or cannot be searched."""
        if file.type != "file":
            return False
        if not (kind := searched_kind(file.path, file.size)):
            return is_credential_file(file.path) or (may_tell(file.path, file.size) and tells(file.path, content))
        if depth < _DEEPEST and (file.size <= CHUNK_BYTES or file.size < shutil.disk_usage(gettempdir()).free / 4):
            # A copy, since each step back in a compressed stream would unpack that from its start.
            with contextlib.suppress(*UNSEARCHABLE), SpooledTemporaryFile(CHUNK_BYTES) as copy:
                self._spend(file.size)
                for block in content:
                    copy.write(block)
                copy.seek(0)
                return bool(self.paths_in(copy, kind, depth + 1))
        self.is_whole = False
        return True

    def _spend(self, size: int) -> None:
        if size > self._left:
            raise TooLargeError("The archive unpacks to too much.")
        self._left -= size


def searched_kind(path: str, size: int) -> SearchedKind | None:
    kind: SearchedKind | None = "other" if is_other_archive(path) else archive_kind(path)
    return kind if size and not (_WEIGHTS_NAMED_TAR.search(path) or is_credential_file(path)) else None


def may_tell(path: str, size: int) -> bool:
    return 0 < size <= _LARGEST_BYTES and any(
        name.search(path) for name in (_MAY_HOLD_KEY, _MAY_BE_TOKEN, _MAY_BE_JOB_FILE)
    )


def tells(path: str, blocks: Iterable[bytes]) -> bool:
    """Whether the file holds a private key, or is a token or a job file with secrets."""
    if _PRIVATE_KEY.search(content := b"".join(blocks)) or _TOKEN.fullmatch(content):
        return True
    if _MAY_BE_JOB_FILE.search(path) and b"env" in content:
        with contextlib.suppress(BadInputError):
            document = parse_document(content)
            return bool(document.keys() & {"command", "code", "roles"}) and holds_secrets(document)
    return False
