"""Finds the credential files in an artifact, which only its owner gets."""

import contextlib
import functools
import re
from pathlib import Path

from trainshed_proto.credentials import holds_secrets, is_credential_file
from trainshed_proto.documents import parse_document
from trainshed_proto.errors import BadInputError
from trainshed_proto.files import Artifact, ArtifactPart
from trainshed_proto.limits import KIB
from trainshed_shared.artifacts.manifest import read_manifest
from trainshed_shared.artifacts.reader import fetch
from trainshed_shared.store import BlobStore

_LARGEST_BYTES = 64 * KIB
# Only files with these names are opened, so that a dataset of a million small files is not read whole.
_MAY_HOLD_KEY = re.compile(
    r"(\.(pem|key|p8)|(\A|[/._-])(key|creds?|credentials?|secrets?|rsa|ed25519|service[_-]?account)"
    r"([._-][^/.]+)?(\.json|\.txt)?|-[0-9a-f]{12}\.json)\Z",
    re.IGNORECASE,
)
_MAY_BE_JOB_FILE = re.compile(r"(\.ya?ml|job[^/]*\.json)\Z", re.IGNORECASE)
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z0-9 ]*PRIVATE KEY( BLOCK)?-----")


def credential_files(store: BlobStore, artifact: Artifact) -> tuple[str, ...]:
    """A packed archive is not opened."""
    return _credential_files(store, artifact.manifest, artifact.digest)


def without_credentials(store: BlobStore, part: ArtifactPart) -> ArtifactPart:
    return part.model_copy(update={"withheld": list(credential_files(store, part.artifact))})


def credential_files_in(folder: Path) -> list[str]:
    def is_credential(file: Path, path: str) -> bool:
        return is_credential_file(path) or (_may_tell(path, file.stat().st_size) and _tells(path, file.read_bytes()))

    files = {file.relative_to(folder).as_posix(): file for file in folder.rglob("*") if not file.is_symlink()}
    return sorted(path for path, file in files.items() if file.is_file() and is_credential(file, path))


@functools.lru_cache(256)  # a download asks with every request
def _credential_files(store: BlobStore, manifest: str, _digest: str) -> tuple[str, ...]:
    found, doubtful = [], []
    for entry in read_manifest(store, manifest):
        if entry.type == "file" and is_credential_file(entry.path):
            found.append(entry.path)
        elif _may_tell(entry.path, entry.size):
            doubtful.append(entry)
    contents = fetch(store, (entry.chunks[0] for entry in doubtful))  # each is small enough to be one chunk
    found += [entry.path for entry, content in zip(doubtful, contents, strict=True) if _tells(entry.path, content)]
    return tuple(sorted(found))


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
