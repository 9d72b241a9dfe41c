"""Runs git in a bare repository of our own, cut off from this machine's settings."""

import asyncio
import contextlib
import os
import re
import shutil
import signal
from collections.abc import AsyncIterator
from pathlib import Path

from trainshed_proto.errors import BadInputError
from trainshed_proto.inputs import Credential

_INHERITED = re.compile(r"PATH|LD_LIBRARY_PATH|SSL_CERT_(FILE|DIR)|(?i:(https?|all|no)_proxy)")
_SETTINGS = (
    "http.followRedirects=false",  # which also keeps a dumb server from naming another as its alternate
    "core.hooksPath=/dev/null",
    "fetch.unpackLimit=1",  # one pack, not a file for each object
    "gc.auto=0",
    "maintenance.auto=false",
)
# The token stays out of the command line, and off the disk.
_CREDENTIAL_HELPER = r"""credential.helper=!f() { printf 'username=%s\npassword=%s\n' "$LOGIN" "$TOKEN"; }; f"""


class GitError(Exception):
    """Git failed. The message is the last one that it printed."""


class Git:
    def __init__(self, folder: Path, login: Credential | None) -> None:
        program = shutil.which("git")
        if program is None:
            raise BadInputError(
                "The server has no `git`. Ask an administrator to install it, or give the code as a local path.",
                code="git_missing",
            )
        self._complaints = folder / "complaints"
        settings = [*_SETTINGS, *([_CREDENTIAL_HELPER] if login else [])]
        self._argv = [program, *(word for setting in settings for word in ("-c", setting))]
        self._folder = folder
        self._variables = {
            **{name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)},
            **({"GIT_SSL_CAINFO": os.environ["SSL_CERT_FILE"]} if "SSL_CERT_FILE" in os.environ else {}),
            **({"LOGIN": login.username, "TOKEN": login.password} if login else {}),
            "HOME": str(folder),  # so no .gitconfig and no .netrc
            "GIT_DIR": str(folder / "repository"),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ALLOW_PROTOCOL": "http:https",
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_NO_REPLACE_OBJECTS": "1",
            "LC_ALL": "C",
        }

    async def run(self, *arguments: str) -> str:
        async with self.started(*arguments) as (_, output):
            return (await output.read()).decode(errors="replace").strip()

    @contextlib.asynccontextmanager
    async def started(self, *arguments: str) -> AsyncIterator[tuple[asyncio.StreamWriter, asyncio.StreamReader]]:
        """Git's input and output. Leaving the block by an error, or by cancellation, kills git and its helpers."""
        with self._complaints.open("wb") as complaints:
            process = await asyncio.create_subprocess_exec(
                *self._argv,
                *arguments,
                cwd=self._folder,
                env=self._variables,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=complaints,
                start_new_session=True,
            )
        assert process.stdin and process.stdout
        try:
            yield process.stdin, process.stdout
            process.stdin.close()
            await process.communicate()
        finally:
            process.stdin.close()
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.communicate()
        if process.returncode:
            raise GitError(self._last_word())

    def _last_word(self) -> str:
        with self._complaints.open(errors="replace") as complaints:
            found = re.search(r"(?m)^(?:fatal|error): (.*)", complaints.read(100_000))
        return "".join(filter(str.isprintable, found[1]))[:300].rstrip(".") if found else "no reason"
