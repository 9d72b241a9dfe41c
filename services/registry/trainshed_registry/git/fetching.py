"""Turns a commit into an upload."""

import asyncio
import re
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from sqlalchemy import select

from trainshed_proto import limits
from trainshed_proto.errors import BadInputError
from trainshed_proto.files import FileInfo
from trainshed_proto.git import GitSource, Remote, parse_remote
from trainshed_proto.inputs import Credential
from trainshed_proto.units import format_duration, format_size
from trainshed_registry.context import Registry
from trainshed_registry.git.commits import fetch_commit
from trainshed_registry.git.contents import store_files
from trainshed_registry.git.running import Git, GitError
from trainshed_registry.tables import GitHostRow
from trainshed_registry.uploads.assembly import assemble
from trainshed_shared.folders import disk_usage_of, remove_tree
from trainshed_shared.identity import Caller

FETCH_SECONDS = 90  # the submitter's request waits for it
_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
_INSTEAD = "Name a branch, a tag or a full commit, which need no history, or give the code as a local path."
_ADVICE = {
    r"error: 30\d": "Redirects are not followed. Give the final address, which often ends in `.git`.",
    r"Authentication failed|could not read Username|error: 40[13]": (
        "If the repository is private, an administrator gives a token with `trainshed git-host add {host} "
        "--username NAME`. It is sent over https only, unless they add `--token-over-http`."
    ),
}


async def fetch_code(registry: Registry, caller: Caller, source: GitSource) -> tuple[GitSource, str]:
    """Returns the source with its commit filled in, and the id of the caller's upload that holds its files."""
    remote = parse_remote(source.git)
    login = await _login_for(registry, remote)
    folder = Path(tempfile.mkdtemp(prefix="trainshed-git-"))
    try:
        git = Git(folder, login)
        async with asyncio.timeout(FETCH_SECONDS):
            commit = await _fetch_within_bounds(git, source, folder)
            files = await store_files(registry, caller.name, git, commit)
        if not files:
            raise BadInputError(f"The commit {commit} holds no file. Name another.")
        upload = await assemble(registry, caller.name, _one_batch(files), unpack=False)
    except TimeoutError:
        raise BadInputError.at("code.git", f"Fetching took over {format_duration(FETCH_SECONDS)}. {_INSTEAD}") from None
    except GitError as error:
        advice = next((text for sign, text in _ADVICE.items() if re.search(sign, str(error))), "Check the address.")
        message = f"Git could not fetch it ({error}). {advice.format(host=remote.host_names[0])}"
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


async def _login_for(registry: Registry, remote: Remote) -> Credential | None:
    query = select(GitHostRow).where(GitHostRow.name.in_(remote.host_names)).order_by(GitHostRow.name.desc())
    async with registry.database.transaction() as session:
        row = await session.scalar(query)
    if row is None:
        host = remote.host_names[0]
        raise BadInputError.at(
            "code.git",
            f"Code may not come from {host}. An administrator allows it with `trainshed git-host add {host}`.",
            code="git_host_not_allowed",
        )
    # Users choose the scheme, so by itself it must not put the token on the wire.
    safe = remote.scheme == "https" or remote.host in _LOOPBACK
    if not row.secrets or not (safe or row.definition["token_over_http"]):
        return None
    return Credential(username=row.definition["username"] or "git", password=registry.vault.open(row.secrets)["token"])


async def _one_batch(files: list[FileInfo]) -> AsyncIterator[list[FileInfo]]:
    yield files
