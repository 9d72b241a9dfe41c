"""Turns a commit into an upload."""

import asyncio
import re
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from trainshed_proto import limits
from trainshed_proto.errors import BadInputError
from trainshed_proto.files import FileInfo
from trainshed_proto.git import GitSource, parse_remote
from trainshed_proto.inputs import Credential
from trainshed_proto.units import format_duration, format_size
from trainshed_registry.context import Registry
from trainshed_registry.git.commits import fetch_commit
from trainshed_registry.git.contents import store_files
from trainshed_registry.git.running import Git, GitError
from trainshed_registry.git.tokens import Tokens
from trainshed_registry.uploads.assembly import assemble
from trainshed_shared.folders import disk_usage_of, remove_tree
from trainshed_shared.identity import Caller

FETCH_SECONDS = 90  # the submitter's request waits for it
_INSTEAD = "Name a branch, a tag or a full commit, which need no history, or give the code as a local path."


async def fetch_code(
    registry: Registry, caller: Caller, source: GitSource, tokens: Tokens | None = None
) -> tuple[GitSource, str]:
    """Returns the source with its commit filled in, and the id of the caller's upload that holds its files.

    Give `tokens` to learn which of them the code needed.
    """
    tokens = tokens or Tokens(registry, caller)
    folder = Path(tempfile.mkdtemp(prefix="trainshed-git-"))
    try:
        async with asyncio.timeout(FETCH_SECONDS):
            git = Git(folder, await _login_for(tokens, source.git))
            commit = await _fetch_within_bounds(git, source, folder)
            files = await store_files(registry, caller.name, git, commit)
        if not files:
            raise BadInputError(f"The commit {commit} holds no file. Name another.")
        upload = await assemble(registry, caller.name, _one_batch(files), unpack=False)
    except TimeoutError:
        raise BadInputError.at("code.git", f"Fetching took over {format_duration(FETCH_SECONDS)}. {_INSTEAD}") from None
    except GitError as error:
        message = f"Git could not fetch it ({error}). {_advice(error, source, tokens)}"
        raise BadInputError.at("code.git", message) from None
    except BadInputError as error:
        raise (error if error.errors else BadInputError.at("code.git", error.detail, code=error.code)) from None
    finally:
        await asyncio.to_thread(remove_tree, folder)
    return source.model_copy(update={"commit": commit}), upload.id


async def _fetch_within_bounds(git: Git, source: GitSource, folder: Path) -> str:
    """Git has no limit of its own on what a server may send."""
    fetching = asyncio.create_task(fetch_commit(git, source))
    try:
        while not fetching.done():
            await asyncio.wait([fetching], timeout=0.5)
            if await asyncio.to_thread(disk_usage_of, folder) > limits.CODE_BYTES:
                raise BadInputError(f"The server sent more than {format_size(limits.CODE_BYTES)}. {_INSTEAD}")
        return fetching.result()
    finally:
        fetching.cancel()
        await asyncio.gather(fetching, return_exceptions=True)


async def _login_for(tokens: Tokens, url: str) -> Credential | None:
    return await tokens.login_for(url)


def _advice(error: GitError, source: GitSource, tokens: Tokens) -> str:
    if re.search(r"error: 30\d", str(error)):
        return "Redirects are not followed. Give the final address, which often ends in `.git`."
    if not re.search("Authentication failed|could not read Username|error: 40[13]", str(error)):
        return "Check the address."
    if tokens.withheld:
        return (
            "If the repository is private, you need the host's token, which is not shared with you. An administrator "
            f"shares it with `trainshed git-host share {min(tokens.withheld)} --user NAME`."
        )
    return (
        "If the repository is private, an administrator gives a token with `trainshed git-host add "
        f"{parse_remote(source.git).host_names[0]} --username NAME`. It is sent over https only, unless they add "
        "`--token-over-http`."
    )


async def _one_batch(files: list[FileInfo]) -> AsyncIterator[list[FileInfo]]:
    yield files
