"""A replica's owner, as a runner starts it, finds it again and speaks to it."""

import contextlib
import json
import os
import signal
import socket
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import psutil

from trainshed_runner.core.invocations import invocation_of
from trainshed_runner.core.replica_folders import ReplicaFolders
from trainshed_runner.owner import files
from trainshed_runner.owner.fork_server import ForkServer
from trainshed_shared.pods.pod import membership_of
from trainshed_shared.processes import children_of, is_alive, send_signal
from trainshed_shared.system_calls import memfd_create

REPLICAS_FOLDER = "replicas"
_FORK_SERVER = ForkServer()


class OwnerLink:
    def __init__(self, folder: Path) -> None:
        """Raises OSError if the replica has no live owner."""
        self._folder, self._socket = folder, socket.socket(socket.AF_UNIX)
        self.status: dict[str, Any] = {}
        with files.socket_address(folder) as address, contextlib.ExitStack() as unless_connected:
            unless_connected.callback(self._socket.close)
            self._socket.connect(address)
            unless_connected.pop_all()
        self._lines = self._socket.makefile("rb")

    @classmethod
    def start(
        cls, replica_folders: ReplicaFolders, orders: Mapping[str, object], save_requests: int, locks: Sequence[int]
    ) -> Self:
        """The owner inherits the `locks`, and so holds them for as long as the command runs."""
        folder = replica_folders.folder.absolute()
        with contextlib.ExitStack() as stack:
            pod = stack.enter_context(membership_of(replica_folders.pod()))
            invocation = stack.enter_context(invocation_of(replica_folders, pod))
            # It listens before the owner exists, so a successor of this runner cannot miss one that is starting.
            listener = stack.enter_context(_listening(folder))
            task = {
                "invocation": invocation._asdict(),
                "limits": replica_folders.limits._asdict(),
                "log_size": replica_folders.launch.max_log_bytes,
                "secrets": replica_folders.secrets,
                "variables": replica_folders.variables,
                "orders": orders,
                "listener": listener.fileno(),
                "save_requests": save_requests,
            }
            in_memory = stack.enter_context(os.fdopen(memfd_create(), "w+"))
            json.dump(task, in_memory, default=str)
            in_memory.seek(0)
            link, errors = cls(folder), stack.enter_context((folder / files.ERRORS).open("wb"))
            streams = {0: in_memory.fileno(), 1: errors.fileno(), 2: errors.fileno()}
            inherited = [listener.fileno(), save_requests, *invocation.pass_fds, *locks, *pod.locks]
            _FORK_SERVER.start_owner(folder, streams | {each: each for each in inherited})
        return link

    def meet(self) -> psutil.Process | None:
        """Waits for its first status. Returns the job's outermost process, unless that is gone already."""
        with contextlib.suppress(psutil.Error):
            return psutil.Process(self.status["pid"]) if self._listen() else None
        return None

    def follow(self, on_news: Callable[[], None]) -> None:
        """Blocks until the owner has exited."""
        on_news()
        while self._listen():
            on_news()

    def order(self, **changes: object) -> None:
        """It never waits, and an owner that has exited needs no order."""
        with contextlib.suppress(OSError):
            self._socket.send(json.dumps(changes).encode() + b"\n", socket.MSG_DONTWAIT)

    def close(self) -> None:
        self._lines.close()
        self._socket.close()

    def _listen(self) -> bool:
        with contextlib.suppress(ConnectionError):
            if (line := self._lines.readline()).endswith(b"\n"):
                self.status |= json.loads(line)
                return True
        return False


def complaint_of(folder: Path) -> str:
    """The last line of an owner that has crashed."""
    with contextlib.suppress(FileNotFoundError):
        return (folder / files.ERRORS).read_text(errors="replace").strip().rpartition("\n")[2]
    return ""


def kill_owners(*folders: Path) -> None:
    """Returns once they and their sandboxes are gone."""
    owners = list(filter(None, map(files.owner_of, folders)))
    sandboxes = [child for process in owners for child in children_of(process)]
    send_signal(owners, signal.SIGKILL)
    for process in (*owners, *sandboxes):
        while is_alive(process):
            time.sleep(0.01)


def owners_in(node_folder: Path) -> dict[str, psutil.Process]:
    """Those that live, by their replicas' keys."""
    folders = (node_folder / REPLICAS_FOLDER).glob("*")
    return {folder.name: process for folder in folders if (process := files.owner_of(folder))}


def _listening(folder: Path) -> socket.socket:
    (folder / files.SOCKET).unlink(missing_ok=True)
    with files.socket_address(folder) as address:
        return socket.create_server(address, family=socket.AF_UNIX)
