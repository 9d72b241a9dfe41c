"""Runs a command in a sandbox, and collects what it prints."""

import asyncio
import contextlib
import shlex
import signal
import subprocess
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from pathlib import Path, PurePosixPath

import psutil

from trainshed_shared.pods.pod import Membership
from trainshed_shared.processes import descendants_of, send_signal
from trainshed_shared.sandbox import Bind, Sandbox, python_prefixes
from trainshed_viz.programs import SCRIPTS

_LINE_BYTES = 2000
_POLL_SECONDS = 0.05


@contextlib.asynccontextmanager
async def confined(
    sandbox: Sandbox,
    command: Sequence[str],
    *,
    scratch: Path,
    binds: Sequence[Bind],
    variables: Mapping[str, str],
    network: Membership | None,
    note: Callable[[str], None],
    descriptors: Sequence[int] = (),
) -> AsyncIterator[psutil.Popen]:
    """It can write to `scratch`, as /tmp. It dies at the end of the block, or with this process.

    It has no network at all unless it is given one.
    """
    scratch.mkdir(exist_ok=True)
    sandbox.hand_over(scratch)
    binds = [Bind(scratch, PurePosixPath("/tmp"), read_only=False), *map(Bind.in_place, python_prefixes()), *binds]
    variables = {"PATH": "/usr/bin:/bin", "HOME": "/tmp", "LANG": "C.UTF-8", "PYTHONUNBUFFERED": "1", **variables}
    exports = "".join(f"export {name}={shlex.quote(value)}; " for name, value in variables.items())
    script = f"cd /tmp; umask 022; {exports}exec {shlex.join(command)}"
    scripts = {f"{SCRIPTS}/{file.name}": file.read_text() for file in (Path(__file__).parent / "inside").glob("*.py")}
    entry, files = (network.entry, {**scripts, **network.files}) if network else ([], scripts)
    with sandbox.command(script, binds=binds, files=files, network=bool(network)) as (argv, own):
        process = psutil.Popen(
            [*entry, *argv],
            env={},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[*own, *descriptors],
        )
    reading = asyncio.create_task(_read_lines(process, note))
    try:
        yield process
    finally:
        await asyncio.shield(_end(process, reading))


async def exit_code(process: psutil.Popen, *, within: float | None = None) -> int | None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(within):
            while process.poll() is None:
                await asyncio.sleep(_POLL_SECONDS)
    code: int | None = process.poll()
    return code


def memory_of(process: psutil.Popen) -> int:
    total = 0
    for each in descendants_of(process):
        with contextlib.suppress(psutil.Error):
            memory = each.memory_info()
            total += memory.rss - memory.shared
    return total


async def _end(process: psutil.Popen, reading: asyncio.Task[None]) -> None:
    while process.poll() is None:
        send_signal(descendants_of(process), signal.SIGKILL)
        await asyncio.sleep(_POLL_SECONDS)
    await reading


async def _read_lines(process: psutil.Popen, note: Callable[[str], None]) -> None:
    assert process.stdout
    reader, rest = asyncio.StreamReader(), b""
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), process.stdout)
    while data := await reader.read(2**16):
        *lines, rest = (rest + data).split(b"\n")
        rest = rest[:_LINE_BYTES]
        for line in lines:
            note(line[:_LINE_BYTES].decode(errors="replace"))
    if rest:
        note(rest.decode(errors="replace"))
