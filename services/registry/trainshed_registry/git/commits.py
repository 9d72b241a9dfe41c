"""Brings one commit into the repository, with as little history as the server permits, and lists its files."""

import asyncio
import re
from typing import NamedTuple

from trainshed_proto import limits
from trainshed_proto.errors import BadInputError
from trainshed_proto.git import GitSource
from trainshed_proto.text import name_decoder
from trainshed_registry.git.command import Git, GitError
from trainshed_registry.uploads.queries import check_code_limits

EXECUTABLE, LINK, SUBMODULE = "100755", "120000", "160000"
_WANTED = "refs/wanted"
_NOT_OFFERED = re.compile(
    r"(?i)couldn't find remote ref|not our ref|unadvertised object|no such remote ref|invalid refspec|unable to find"
)


class Listed(NamedTuple):
    path: str
    mode: str
    blob: str  # or a submodule's commit
    size: int


async def fetch_commit(git: Git, source: GitSource) -> str:
    """Returns the commit's full name."""
    wanted = source.commit or source.ref or "HEAD"
    await git.run("init", "--bare", "--quiet", "--template=")
    if await _fetch_tip(git, source.git, wanted):
        commit = await _resolve(git, _WANTED)
    elif re.fullmatch("[0-9a-fA-F]{4,40}", wanted):
        # Only the history tells what a short name stands for, and some servers offer nothing but their tips.
        await _fetch(git, source.git, "refs/heads/*:refs/all/heads/*", "refs/tags/*:refs/all/tags/*")
        commit = await _resolve(git, wanted)
    else:
        commit = None
    if commit is None:
        what = "default branch" if wanted == "HEAD" else f"branch, tag or single commit `{wanted}`"
        raise BadInputError.at(
            "code.commit" if source.commit else "code.ref", f"{source.git} has no {what}. Push it, or name another."
        )
    return commit


async def list_files(git: Git, commit: str) -> list[Listed]:
    names, details, total = list[bytes](), list[tuple[str, str, int]](), 0
    # Read as it comes: a few trees that repeat each other can list billions of files.
    async with git.started("ls-tree", "-r", "-l", "-z", commit) as (_, output):
        while record := await _next_record(output):
            fields, name = record.split(b"\t", 1)
            mode, _kind, blob, written_size = fields.decode().split()
            size = 0 if mode == SUBMODULE else int(written_size)
            names.append(name)
            details.append((mode, blob, size))
            check_code_limits(len(names), total := total + size)
    decode = name_decoder(names)
    return [Listed(decode(name), *rest) for name, rest in zip(names, details, strict=True)]


async def _next_record(output: asyncio.StreamReader) -> bytes:
    try:
        return (await output.readuntil(b"\0"))[:-1]
    except asyncio.IncompleteReadError:
        return b""
    except asyncio.LimitOverrunError:
        raise BadInputError(f"A path in the commit is longer than {limits.PATH_BYTES} bytes. Shorten it.") from None


async def _fetch_tip(git: Git, url: str, wanted: str, *, shallow: bool = True) -> bool:
    try:
        await _fetch(git, url, f"{wanted}:{_WANTED}", shallow=shallow)
    except GitError as error:
        if shallow and "does not support shallow" in str(error):
            return await _fetch_tip(git, url, wanted, shallow=False)
        if _NOT_OFFERED.search(str(error)):
            return False
        raise
    return True


async def _fetch(git: Git, url: str, *refspecs: str, shallow: bool = False) -> None:
    options = ["--quiet", "--no-tags", "--no-recurse-submodules", *(["--depth=1"] if shallow else [])]
    await git.run("fetch", *options, "--", url, *refspecs)


async def _resolve(git: Git, name: str) -> str | None:
    try:
        return await git.run("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")
    except GitError:
        return None
