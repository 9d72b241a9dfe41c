"""Stores a commit's files. They are read from git's objects, so nothing is checked out and no filter runs."""

import hashlib
from collections.abc import AsyncIterator

import httpx

from trainshed_proto import limits
from trainshed_proto.errors import BadInputError
from trainshed_proto.files import CHUNK_HEADER, FileInfo
from trainshed_proto.lfs import POINTER_SIZES, LfsPointer, parse_pointer
from trainshed_proto.omissions import Omissions, Reason
from trainshed_proto.paths import check_path, decode_name, link_destination, path_order
from trainshed_registry.context import Registry
from trainshed_registry.git.commits import EXECUTABLE, LINK, SUBMODULE, Listed
from trainshed_registry.git.lfs import BATCH_OBJECTS, LfsError, LfsServer
from trainshed_registry.git.repositories import Repository
from trainshed_registry.git.tokens import Tokens
from trainshed_registry.uploads import chunks
from trainshed_registry.uploads.queries import check_code_limits

_Awaited = dict[LfsPointer, list[FileInfo]]  # the files that still lack each content


async def store_files(
    registry: Registry, owner: str, repositories: list[Repository], tokens: Tokens, omissions: Omissions
) -> list[FileInfo]:
    """Returns the manifest, once all its chunks are the owner's."""
    files, pack = list[FileInfo](), _Pack(registry, owner)
    fetched = {repository.prefix: repository for repository in repositories}
    for repository in repositories:
        stored, awaited = await _store_blobs(repository, pack, omissions)
        for file in stored:
            submodule = fetched.get(f"{file.path}/")
            if file.type == "folder" and not submodule:
                omissions.add(Reason.SKIPPED, f"{file.path}/")
            if not (submodule and submodule.files):  # only an empty folder is listed
                files.append(file)
        check_code_limits(len(files), sum(file.size for file in files))
        if awaited:
            await _store_lfs_content(repository, awaited, tokens, pack)
    await pack.flush()
    return sorted(files, key=lambda file: path_order(file.path))


async def _store_blobs(repository: Repository, pack: "_Pack", omissions: Omissions) -> tuple[list[FileInfo], _Awaited]:
    files, awaited = list[FileInfo](), _Awaited()
    async with repository.git.started("cat-file", "--batch") as (requests, answers):

        async def content(item: Listed) -> AsyncIterator[bytes]:
            requests.write(f"{item.blob}\n".encode())
            await answers.readline()
            for offset in range(0, item.size, limits.CHUNK_BYTES):
                yield await answers.readexactly(min(limits.CHUNK_BYTES, item.size - offset))
            await answers.readline()

        for item in repository.files:
            path = _checked(repository.prefix + item.path)
            if item.mode == SUBMODULE:
                files.append(FileInfo(path=path, type="folder"))
            elif item.mode != LINK:
                files.append(
                    file := FileInfo(path=path, size=item.size, executable=item.mode == EXECUTABLE, checksums=[])
                )
                async for data in content(item):
                    if item.size in POINTER_SIZES and (pointer := parse_pointer(data)):
                        file.size = pointer.size
                        awaited.setdefault(pointer, []).append(file)
                    else:
                        file.checksums.append(await pack.add(data))
            elif item.size <= limits.PATH_BYTES:
                target = decode_name(b"".join([data async for data in content(item)]))
                if link_destination(path, target) is not None:
                    files.append(FileInfo(path=path, type="link", target=target))
                else:
                    omissions.add(Reason.OUTSIDE, path)
    return files, awaited


async def _store_lfs_content(repository: Repository, awaited: _Awaited, tokens: Tokens, pack: "_Pack") -> None:
    pointers = list(awaited)
    async with httpx.AsyncClient(timeout=None) as http:  # the whole fetch has a time limit
        server = await LfsServer.of(repository, tokens, http)
        for number, (pointer, files) in enumerate(awaited.items()):
            try:
                if number % BATCH_OBJECTS == 0:
                    await server.locate(pointers[number : number + BATCH_OBJECTS])
                checksums = [await pack.add(chunk) async for chunk in server.download(pointer)]
            except LfsError as error:
                raise BadInputError(
                    f"The content of the Git LFS file {files[0].path!r} cannot be had ({error}). "
                    "Push it with `git lfs push --all`, or give the code as a local path."
                ) from None
            for file in files:
                file.checksums = checksums


def _checked(path: str) -> str:
    try:
        return check_path(path)
    except ValueError as error:
        raise BadInputError(f"In the commit, {error}") from None


class _Pack:
    """Gathers chunks, and stores those that the owner lacks."""

    def __init__(self, registry: Registry, owner: str) -> None:
        self._registry, self._owner = registry, owner
        self._chunks: dict[str, bytes] = {}
        self._size = 0

    async def add(self, data: bytes) -> str:
        if self._size + len(data) > limits.CHUNK_BYTES or len(self._chunks) >= limits.CHUNKS_PER_REQUEST:
            await self.flush()
        checksum = hashlib.sha256(data).hexdigest()
        self._chunks[checksum] = data
        self._size += len(data)
        return checksum

    async def flush(self) -> None:
        known = await chunks.locate(self._registry, self._owner, self._chunks)
        pack = b"".join(
            CHUNK_HEADER.pack(bytes.fromhex(checksum), len(data)) + data
            for checksum, data in self._chunks.items()
            if checksum not in known
        )
        if pack:
            await chunks.receive_pack(self._registry, self._owner, pack)
        self._chunks, self._size = {}, 0
