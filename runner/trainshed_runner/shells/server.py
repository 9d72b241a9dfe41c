"""Starts shells and connects to ports inside one sandbox, for as long as that runs."""

import contextlib
import json
import shlex
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

from trainshed_proto.errors import ConflictError
from trainshed_proto.shells import SHELL_VARIABLE, Connect, ConnectSocket, Entry, Start
from trainshed_runner.core.replica_folders import ReplicaFolders
from trainshed_runner.shells.connection import Connection
from trainshed_runner.shells.terminal import Terminal, ended_error, receive_descriptors
from trainshed_shared.processes import children_of, descendants_of

_ENTER = Path(__file__).with_name("enter.py")
_PATIENCE_SECONDS = 20
# Its parent is the sandbox's init, so the runner learns the command's status only by being told.
_REPORTING = """\
trap : INT QUIT TERM USR1 USR2
exec 4>&2 2>/dev/null
({prompt}exec "$@") 2>&4 3>&- 4>&-
echo $? >&3
"""


class ShellServer:
    def __init__(self, replica_folders: ReplicaFolders, stop: threading.Event) -> None:
        self._replica_folders, self._stop = replica_folders, stop
        self._root: psutil.Process | None = None
        self.is_closed = False

    @contextlib.contextmanager
    def accompany(self, root: psutil.Process) -> Iterator[None]:
        """Serve for as long as these processes live."""
        self._root = root
        try:
            yield
        finally:
            self.is_closed = True

    def has_ended(self) -> bool:
        """True as soon as a stop begins, since an idle shell would use up the grace period."""
        return self.is_closed or self._stop.is_set()

    def enter(self, start: Entry) -> Terminal | Connection:
        """Blocks."""
        layers = self._await_layers()
        return self._start(start, layers) if isinstance(start, Start) else self._connect(start, layers)

    def _start(self, start: Start, layers: list[int]) -> Terminal:
        replica_folders, shell = self._replica_folders, self._replica_folders.shell
        prompt = "" if start.command else f"export PS1={shlex.quote(f'{replica_folders.launch.replica.name}:$PWD$ ')}; "
        script = _REPORTING.format(prompt=prompt)
        status, complaint = self._run_inside(
            layers,
            command=[shell, "-c", script, PurePosixPath(shell).name, *(start.command or [shell])],
            variables={**replica_folders.variables, SHELL_VARIABLE: "1", **({"TERM": start.term} if start.tty else {})},
            folder=str(replica_folders.launch_spec.workdir),
            size=[start.rows, start.columns] if start.tty else None,
        )
        try:
            return Terminal(status, self.has_ended)
        except OSError:
            status.close()
            raise ConflictError(f"The shell could not be started. {complaint}") from None

    def _connect(self, to: Connect | ConnectSocket, layers: list[int]) -> Connection:
        launch = self._replica_folders.launch
        if isinstance(to, Connect):
            addresses = list(dict.fromkeys(["127.0.0.1", "::1", launch.me.endpoint.address]))
            status, complaint = self._run_inside(layers, port=to.port, addresses=addresses)
            silence = f"Nothing listens on port {to.port} in {launch.replica.name}."
        else:
            status, complaint = self._run_inside(layers, port=None, addresses=[to.path])
            silence = "The editor is not running. `trainshed workspace open` starts it."
        with status:
            try:
                return Connection(socket.socket(fileno=receive_descriptors(status)[0][0]), self.has_ended)
            except OSError:
                raise ConflictError(complaint or silence, code="connection_refused") from None

    def _run_inside(self, layers: list[int], **request: object) -> tuple[socket.socket, str]:
        """Returns the socket over which `enter.py` has sent what it opened, and its complaint."""
        replica_folders = self._replica_folders
        user, cgroup = replica_folders.sandbox and replica_folders.sandbox.user, replica_folders.setup.cgroup
        argv = [sys.executable, "-I", "-S", str(_ENTER)]
        ours, theirs = socket.socketpair()
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        request |= {
            "layers": layers,
            "user": user and user.model_dump(),
            "umask": replica_folders.umask,
            "socket": theirs.fileno(),
        }
        complaint = "The replica is frozen."
        with theirs, contextlib.suppress(subprocess.TimeoutExpired):
            complaint = subprocess.run(
                cgroup.joining(argv) if cgroup else argv,
                input=json.dumps(request).encode(),
                env={"LC_ALL": "C.UTF-8"},
                cwd="/",
                pass_fds=[theirs.fileno()],
                capture_output=True,
                timeout=_PATIENCE_SECONDS,
                check=False,
            ).stderr.decode(errors="replace")
        return ours, complaint[-500:].strip()

    def _await_layers(self) -> list[int]:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not self.has_ended() and time.monotonic() < deadline:
            with contextlib.suppress(OSError, psutil.Error):
                if (layers := self._layers()) is not None:
                    return layers
            time.sleep(0.02)
        raise ended_error()

    def _layers(self) -> list[int] | None:
        """A process in each sandbox to enter, outermost first. None while bubblewrap is still building one."""
        if self._root is None:
            return None
        if self._replica_folders.host.sandbox is None:
            return []
        for init in children_of(self._root):
            for process in descendants_of(init):
                if not self._replica_folders.setup.image_shell:
                    return [init.pid]
                if _mounts_of(process) != _mounts_of(init) and process.name() != "bwrap":
                    return [init.pid, process.pid]
        return None


def _mounts_of(process: psutil.Process) -> int:
    return Path(f"/proc/{process.pid}/ns/mnt").stat().st_ino
