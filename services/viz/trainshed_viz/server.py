"""A viewer's program, serving in a sandbox that has its jobs' files and no network."""

import contextlib
import os
import socket
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import httpx
import psutil

from trainshed_proto.errors import TrainshedError
from trainshed_proto.units import format_duration, format_size
from trainshed_shared.sandbox import Bind
from trainshed_viz.confinement import confined, exit_code, memory_of
from trainshed_viz.environments import PREFIX
from trainshed_viz.programs import FILES, PORT, SCRIPTS, Program
from trainshed_viz.settings import VizSettings

_START_SECONDS = 300


@dataclass(frozen=True)
class Server:
    title: str
    process: psutil.Popen
    http: httpx.AsyncClient
    most_memory: int

    async def watch(self, seconds: float) -> None:
        """Raises if the program ends in that time, or has outgrown its memory."""
        if (code := await exit_code(self.process, within=seconds)) is not None:
            raise TrainshedError(f"{self.title} exited with code {code}. `trainshed viz log` shows what it printed.")
        if memory_of(self.process) > self.most_memory:
            raise TrainshedError(f"{self.title} went past its {format_size(self.most_memory)} of memory.")

    async def wait_until_ready(self, path: str) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            with contextlib.suppress(httpx.TransportError):
                async with self.http.stream("GET", path) as answer:
                    if answer.is_success:
                        return
            await self.watch(0.2)
        raise TrainshedError(f"{self.title} did not answer within {format_duration(_START_SECONDS)}.")


@contextlib.asynccontextmanager
async def serving(
    program: Program,
    folder: Path,
    prefix: str,
    environment: Path | None,
    settings: VizSettings,
    note: Callable[[str], None],
) -> AsyncIterator[Server]:
    """Without an `environment` the program is one of this Python's own."""
    assert settings.viewer_sandbox
    binds = [Bind(folder / "jobs", PurePosixPath(FILES)), *([Bind(environment, PREFIX)] if environment else [])]
    python = f"{PREFIX}/bin/python" if environment else sys.executable
    async with contextlib.AsyncExitStack() as stack:
        address = stack.enter_context(_short_path(folder / "socket"))
        # The sandbox gets the socket but not its folder, so it cannot put a link to another one in its place.
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(address)
            listener.listen()
            relay = [sys.executable, "-I", "-S", f"{SCRIPTS}/relay.py", str(listener.fileno()), str(PORT)]
            process = await stack.enter_async_context(
                confined(
                    settings.viewer_sandbox,
                    [*relay, python, *program.arguments(prefix)],
                    scratch=folder / "scratch",
                    binds=binds,
                    variables=program.variables(prefix),
                    network=None,
                    note=note,
                    descriptors=[listener.fileno()],
                )
            )
        # No connection is kept, so the program cannot close one under a request.
        transport = httpx.AsyncHTTPTransport(
            uds=address, limits=httpx.Limits(max_keepalive_connections=0), verify=False
        )
        http = await stack.enter_async_context(httpx.AsyncClient(transport=transport, base_url="http://localhost"))
        server = Server(program.title, process, http, settings.viewer_memory)
        await server.wait_until_ready(f"{prefix}/")
        yield server


@contextlib.contextmanager
def _short_path(file: Path) -> Iterator[str]:
    """A socket's path may have only 107 bytes."""
    descriptor = os.open(file.parent, os.O_PATH)
    try:
        yield f"/proc/self/fd/{descriptor}/{file.name}"
    finally:
        os.close(descriptor)
        file.unlink(missing_ok=True)
