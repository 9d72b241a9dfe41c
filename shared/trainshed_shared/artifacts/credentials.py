"""Finds the credential files in an artifact, which only its owner gets."""

import contextlib
import functools
import io
import itertools
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from trainshed_proto.credentials import holds_secrets, is_credential_file
from trainshed_proto.documents import parse_document
from trainshed_proto.errors import BadInputError
from trainshed_proto.files import Artifact, ArtifactPart, FileInfo, archive_kind
from trainshed_proto.limits import CHUNK_BYTES, KIB, MIB
from trainshed_shared import archives
from trainshed_shared.artifacts.extraction import extract
from trainshed_shared.artifacts.manifest import Entry, read_manifest
from trainshed_shared.artifacts.reader import StoredFile, fetch
from trainshed_shared.store import BlobStore

SEARCH_BYTES = 256 * MIB  # of one artifact's archives, since a submission or a download waits for it
_LARGEST_BYTES = 64 * KIB
_WEIGHTS_NAMED_TAR = re.compile(r"\.(pth?|ckpt)\.tar\Z", re.IGNORECASE)
# Only files with these names are opened, so that a dataset of a million small files is not read whole.
_MAY_HOLD_KEY = re.compile(
    r"(\.(pem|key|p8)|(\A|[/._-])(key|creds?|credentials?|secrets?|rsa|ed25519|service[_-]?account)"
    r"([._-][^/.]+)?(\.json|\.txt)?|-[0-9a-f]{12}\.json)\Z",
    re.IGNORECASE,
)
_MAY_BE_JOB_FILE = re.compile(r"(\.ya?ml|job[^/]*\.json)\Z", re.IGNORECASE)
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z0-9 ]*PRIVATE KEY( BLOCK)?-----")


def credential_files(store: BlobStore, artifact: Artifact) -> tuple[str, ...]:
    """An archive that holds one counts as one."""
    if artifact.packed_credentials is None:
        return _credential_files(store, artifact.manifest, artifact.digest)
    return (next(read_manifest(store, artifact.manifest)).path,) if artifact.packed_credentials else ()


def packed_credentials(store: BlobStore, artifact: Artifact, most_bytes: int) -> tuple[str, ...]:
    """The credential files in an artifact that is one archive."""
    if artifact.packed_credentials is None:
        return _packed_credentials(store, artifact.manifest, artifact.digest, most_bytes)
    return tuple(artifact.packed_credentials)


def is_credential(file: FileInfo, content: Iterable[bytes]) -> bool:
    """The content is read only where the name leaves doubt."""
    return file.type == "file" and _is_credential(file.path, file.size, lambda: b"".join(content))


def without_credentials(store: BlobStore, part: ArtifactPart) -> ArtifactPart:
    return part.model_copy(update={"withheld": list(credential_files(store, part.artifact))})


def extract_without_credentials(
    store: BlobStore, artifact: Artifact, folder: Path, checkpoint: Callable[[], None]
) -> list[str]:
    """Returns the paths that it left out."""
    extract(store, artifact, folder, checkpoint)
    for path in (withheld := credential_files_in(folder)):
        (folder / path).unlink()
    return withheld


def credential_files_in(folder: Path) -> list[str]:
    files = {file.relative_to(folder).as_posix(): file for file in folder.rglob("*") if not file.is_symlink()}
    return sorted(
        path
        for path, file in files.items()
        if file.is_file() and _is_credential(path, file.stat().st_size, file.read_bytes)
    )


@functools.lru_cache(256)  # a download asks with every request
def _credential_files(store: BlobStore, manifest: str, _digest: str) -> tuple[str, ...]:
    found, doubtful, packed = [], [], []
    for entry in read_manifest(store, manifest):
        if entry.type == "file" and is_credential_file(entry.path):
            found.append(entry.path)
        elif _may_tell(entry.path, entry.size):
            doubtful.append(entry)
        elif entry.size and archive_kind(entry.path) and not _WEIGHTS_NAMED_TAR.search(entry.path):
            packed.append(entry)
    contents = fetch(store, (entry.chunks[0] for entry in doubtful))  # each is small enough to be one chunk
    found += [entry.path for entry, content in zip(doubtful, contents, strict=True) if _tells(entry.path, content)]
    return tuple(sorted(found + _archives_with_credentials(store, packed)))


def _archives_with_credentials(store: BlobStore, packed: list[Entry]) -> list[str]:
    """The smallest ones share `SEARCH_BYTES`. Opening one costs a chunk, or all of a smaller one."""
    packed = sorted(packed, key=lambda entry: entry.size)
    costs = itertools.accumulate(min(entry.size + _LARGEST_BYTES, CHUNK_BYTES) for entry in packed)
    opened = [entry for entry, cost in zip(packed, costs, strict=True) if cost <= SEARCH_BYTES]
    return [entry.path for entry in opened if _search(store, entry, max(SEARCH_BYTES // len(opened), CHUNK_BYTES))]


@functools.lru_cache(256)
def _packed_credentials(store: BlobStore, manifest: str, _digest: str, most_bytes: int) -> tuple[str, ...]:
    return tuple(_search(store, next(read_manifest(store, manifest)), most_bytes))


def _search(store: BlobStore, archive: Entry, most_bytes: int) -> list[str]:
    source, kind = io.BufferedReader(StoredFile(store, archive)), archive_kind(archive.path)
    return archives.search(source, kind, archive.size, is_credential, most_bytes) if kind else []


def _is_credential(path: str, size: int, read: Callable[[], bytes]) -> bool:
    return is_credential_file(path) or (_may_tell(path, size) and _tells(path, read()))


def _may_tell(path: str, size: int) -> bool:
    return 0 < size <= _LARGEST_BYTES and bool(_MAY_HOLD_KEY.search(path) or _MAY_BE_JOB_FILE.search(path))


def _tells(path: str, content: bytes) -> bool:
    """Whether the file holds a private key, or is a job file with secrets."""
    if _PRIVATE_KEY.search(content):
        return True
    if _MAY_BE_JOB_FILE.search(path) and b"env" in content:
        with contextlib.suppress(BadInputError):
            document = parse_document(content)
            return bool(document.keys() & {"command", "code", "roles"}) and holds_secrets(document)
    return False
