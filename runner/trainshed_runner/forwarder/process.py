"""Starts the forwarder. Jobs run on without their runner, so it is a process of its own, and keeps its ports."""

import contextlib
import socket
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import psutil
from pydantic import BaseModel

from trainshed_runner.core.host import Host
from trainshed_runner.forwarder.routes import Route, Settings
from trainshed_shared.folders import write_private
from trainshed_shared.network import LOOPBACK
from trainshed_shared.process_marks import ProcessMark

_FILE = "forwarder.json"


class Forwarder(BaseModel):
    """As it is kept in the node's folder, for the next runner."""

    settings: Settings
    routes: list[Route]
    process: ProcessMark | None = None

    @classmethod
    def read(cls, node_folder: Path) -> "Forwarder | None":
        with contextlib.suppress(OSError, ValueError):
            return cls.model_validate_json((node_folder / _FILE).read_bytes())
        return None

    @classmethod
    def take_over(cls, node_folder: Path, variables: Mapping[str, str]) -> "Forwarder | None":
        """The one that runs, or else a new one. None if the node has no login to keep."""
        settings, before = Settings.of_node(variables), cls.read(node_folder)
        if not (routes := settings.routes()):
            return None
        if before and before.settings == settings and len(before.routes) == len(routes):  # an upgrade may add some
            forwarder = before
        else:
            earlier = {route.name: route for route in before.routes} if before else {}
            for route in routes:
                if known := earlier.pop(route.name, None):
                    route.port, route.token = known.port, known.token
            if before and (process := before.find()):
                process.kill()
                psutil.wait_procs([process], timeout=5)
            forwarder = cls(settings=settings, routes=routes)
        forwarder.keep_running(node_folder, may_move=True)
        return forwarder

    def shield(self, host: Host) -> Host:
        """The host, with the forwarder's addresses in place of the logins."""
        given = self.settings.for_jobs(self.routes)
        return replace(
            host,
            sandbox=host.sandbox and host.sandbox.model_copy(update={"pip_conf": given.pip_conf}),
            network_variables=given.variables,
            forwarder=[f"{LOOPBACK}:{route.port}" for route in self.routes],
        )

    def find(self) -> psutil.Process | None:
        return self.process.find() if self.process else None

    def keep_running(self, node_folder: Path, *, may_move: bool = False) -> None:
        """With `may_move`, a route whose port has been taken gets another."""
        if self.find():
            return
        with contextlib.ExitStack() as stack:
            listeners = [stack.enter_context(_listen(route, may_move=may_move)).fileno() for route in self.routes]
            pid = subprocess.check_output(
                [sys.executable, "-P", "-m", __package__, node_folder, *map(str, listeners)],
                cwd="/",
                input=self.model_dump_json().encode(),
                stderr=stack.enter_context((node_folder / "forwarder.log").open("wb")),
                pass_fds=listeners,
                start_new_session=True,
            )
        self.process = ProcessMark.of(int(pid))
        write_private(node_folder / _FILE, self.model_dump_json())


def _listen(route: Route, *, may_move: bool) -> socket.socket:
    try:
        listener = socket.create_server((LOOPBACK, route.port))
    except OSError:
        if not may_move:
            raise
        listener = socket.create_server((LOOPBACK, 0))
    route.port = listener.getsockname()[1]
    return listener
