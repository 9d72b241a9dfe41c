"""Turns a commit into an upload."""

import asyncio
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from trainshed_proto import limits
from trainshed_proto.errors import BadInputError
from trainshed_proto.files import FileInfo
from trainshed_proto.git import GitSource
from trainshed_proto.omissions import Omissions
from trainshed_proto.units import format_duration, format_size
from trainshed_registry.context import Registry
from trainshed_registry.git.command import GitError
from trainshed_registry.git.contents import store_files
from trainshed_registry.git.repositories import Repository, fetch_repositories
from trainshed_registry.git.tokens import Tokens
from trainshed_registry.uploads.assembly import assemble
from trainshed_shared.folders import disk_usage_of, remove_tree
from trainshed_shared.identity import Caller

FETCH_SECONDS = 90  # the submitter's request waits for it
_INSTEAD = "Name a branch, a tag or a full commit, which need no history, or give the code as a local path."


async def fetch_code(
    registry: Registry,
    caller: Caller,
    source: GitSource,
    tokens: Tokens | None = None,
    notices: list[str] | None = None,
) -> tuple[GitSource, str]:
    """Returns the source with its commit filled in, and the id of the caller's upload that holds its files.

    Give `tokens` to learn which of them the code needed, and `notices` to learn what was left out.
    """
    tokens = tokens or Tokens(registry, caller)
    omissions = Omissions()
    folder = Path(tempfile.mkdtemp(prefix="trainshed-git-"))
    try:
        async with asyncio.timeout(FETCH_SECONDS):
            repositories = await _fetch_within_bounds(tokens, source, folder)
            files = await store_files(registry, caller.name, repositories, tokens, omissions)
        commit = repositories[0].commit
        if not files:
            raise BadInputError(f"The commit {commit} holds no file. Name another.")
        upload = await assemble(registry, caller.name, _one_batch(files), unpack=False)
    except TimeoutError:
        raise BadInputError.at("code.git", f"Fetching took over {format_duration(FETCH_SECONDS)}. {_INSTEAD}") from None
    except GitError as error:
        raise BadInputError.at("code.git", f"Git could not read the commit ({error}). Name another.") from None
    except BadInputError as error:
        raise (error if error.errors else BadInputError.at("code.git", error.detail, code=error.code)) from None
    finally:
        await asyncio.to_thread(remove_tree, folder)
    if notices is not None:
        notices += omissions.lines()
    return source.model_copy(update={"commit": commit}), upload.id


async def _fetch_within_bounds(tokens: Tokens, source: GitSource, folder: Path) -> list[Repository]:
    """Git has no limit of its own on what a server may send."""
    fetching = asyncio.create_task(fetch_repositories(tokens, source, folder))
    try:
        while not fetching.done():
            await asyncio.wait([fetching], timeout=0.5)
            if await asyncio.to_thread(disk_usage_of, folder) > limits.CODE_BYTES:
                raise BadInputError(f"The server sent more than {format_size(limits.CODE_BYTES)}. {_INSTEAD}")
        return fetching.result()
    finally:
        fetching.cancel()
        await asyncio.gather(fetching, return_exceptions=True)


async def _one_batch(files: list[FileInfo]) -> AsyncIterator[list[FileInfo]]:
    yield files
