"""Copies of uploads without their credential files, for everybody but the owner."""

import asyncio
import functools
import tarfile
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path, PurePosixPath

from trainshed_proto.files import Artifact, FileInfo
from trainshed_proto.limits import CHUNK_BYTES
from trainshed_registry.context import Registry
from trainshed_registry.tables import UploadRow
from trainshed_registry.uploads.assembly import assemble
from trainshed_registry.uploads.chunks import receive_chunk
from trainshed_registry.uploads.copies import copy_to_upload
from trainshed_registry.uploads.queries import artifact_of
from trainshed_shared.artifacts.credentials import credential_files, credential_files_in
from trainshed_shared.artifacts.extraction import extract
from trainshed_shared.artifacts.manifest import read_manifest
from trainshed_shared.store import BlobStore


async def upload_without_credentials(
    registry: Registry, upload: UploadRow, *, opens_archive: bool
) -> tuple[UploadRow | None, tuple[str, ...]]:
    """The upload, or a copy of it without credential files, and the paths left out.

    The copy is None if nothing remains.
    """
    artifact = artifact_of(upload)
    if artifact.archive and opens_archive:
        withheld = await asyncio.to_thread(_credential_files_in_archive, registry.store, artifact.model_dump_json())
        return await _repack(registry, upload, withheld) if withheld else upload, withheld
    if not (withheld := await asyncio.to_thread(credential_files, registry.store, artifact)):
        return upload, ()
    absent = set(withheld)
    entries = await asyncio.to_thread(
        lambda: [entry for entry in read_manifest(registry.store, artifact.manifest) if entry.path not in absent]
    )
    return await copy_to_upload(registry, upload.owner, entries) if entries else None, withheld


@functools.lru_cache(256)
def _credential_files_in_archive(store: BlobStore, artifact: str) -> tuple[str, ...]:
    with tempfile.TemporaryDirectory(prefix="trainshed-archive-") as folder:
        extract(store, Artifact.model_validate_json(artifact), Path(folder), lambda: None)
        return tuple(credential_files_in(Path(folder)))


async def _repack(registry: Registry, upload: UploadRow, withheld: tuple[str, ...]) -> UploadRow:
    with tempfile.TemporaryDirectory(prefix="trainshed-archive-") as folder:
        archive = await asyncio.to_thread(_tar_without, registry.store, artifact_of(upload), withheld, Path(folder))
        file = FileInfo(path=archive.name, size=archive.stat().st_size, checksums=[])
        with archive.open("rb") as content:
            while chunk := await asyncio.to_thread(content.read, CHUNK_BYTES):
                file.checksums.append(await receive_chunk(registry, upload.owner, chunk))

    async def files() -> AsyncIterator[list[FileInfo]]:
        yield [file]

    return await assemble(registry, upload.owner, files(), unpack=True)


def _tar_without(store: BlobStore, artifact: Artifact, withheld: tuple[str, ...], folder: Path) -> Path:
    """Its bytes depend on the files alone, so that repeating this finds the same upload."""

    def kept(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        member.mtime, member.uid, member.gid, member.uname, member.gname = 0, 0, 0, "", ""
        return None if member.name in withheld else member

    (files := folder / "files").mkdir()
    extract(store, artifact, files, lambda: None)
    name = PurePosixPath(next(read_manifest(store, artifact.manifest)).path).stem.removesuffix(".tar")
    with tarfile.open(archive := folder / f"{name}.tar", "w") as tar:
        for path in sorted(files.iterdir()):
            tar.add(path, path.name, filter=kept)
    return archive
