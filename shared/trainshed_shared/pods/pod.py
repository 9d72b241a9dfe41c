"""Starts and finds a pod's processes. They belong to nobody's tree, and end once no one holds the pod's file.

Its first process is pasta, whose child sets the namespaces up and then waits for an exclusive lock on that file. Those
who use the pod hold shared locks, which the kernel drops however they die.
"""

import contextlib
import fcntl
import json
import os
import shlex
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple

from trainshed_shared.pods.walls import Walls, closing
from trainshed_shared.process_marks import ProcessMark
from trainshed_shared.processes import children_of, default_signals
from trainshed_shared.sandbox import Sandbox, SandboxUnavailableError

_VARIABLES = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
_TUNNEL = Path(__file__).with_name("tunnel.py")
_STARTING = [threading.Lock() for _ in range(64)]
# Libraries such as UCX list the interfaces in /sys, which would show the node's.
_OWN_INTERFACES = """\
mount -n -t sysfs sysfs {0} && for each in class/net devices/virtual/net; do
  mount -n --bind {0}/$each /sys/$each
done && umount -n {0}
umount -n /proc || :
"""


class Tunnel(NamedTuple):
    secret: str
    here: tuple[str, int]
    peers: Mapping[str, tuple[str, int]]  # where each of the job's other pods listens, by its address


class SharedMemory(NamedTuple):
    mount_point: Path  # pods can use the same one, since each has its own mounts
    size: int


@dataclass(frozen=True)
class Pod:
    sandbox: Sandbox
    file: Path
    walls: Walls | None  # None for the node's network
    memory: SharedMemory | None = None
    tunnel: Tunnel | None = None

    @contextlib.contextmanager
    def joined(self) -> Iterator["Membership"]:
        """Starts it unless it runs. A process that inherits the membership's locks keeps it running."""
        with _locked(self.file) as file:
            with _STARTING[hash(self.file) % len(_STARTING)]:
                marks = _marks_in(self.file) or self._start(file)
            entry = _entry(marks.holder.pid, user=not self.sandbox.as_nobody, net=bool(self.walls))
            yield Membership(
                entry=[*entry, *(["--mount"] if self.memory else [])],
                locks=[file.fileno()],
                files=self.walls.files() if self.walls else {},
                shared_memory=self.memory.mount_point if self.memory else None,
            )

    def _start(self, file: IO[str]) -> "_Marks":
        with default_signals() as preexec_fn:
            starter = subprocess.Popen(
                ["setsid", "--fork", "sh", "-ec", self._outer_script()],
                env=_VARIABLES,
                cwd="/",
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                preexec_fn=preexec_fn,
            )
        with starter:
            assert starter.stdin
            assert starter.stdout
            first = holder = ProcessMark.of(int(starter.stdout.readline()))
            _await_ready(starter.stdout)
            if self.walls and (pasta := first.find()):
                holder = ProcessMark.of(max(children_of(pasta), key=lambda child: _is_init(child.pid)).pid)
            if self.tunnel:
                peers = {_device(address): peer for address, peer in self.tunnel.peers.items()}
                print(json.dumps(self.tunnel._asdict() | {"pod": holder.pid, "peers": peers}), file=starter.stdin)
                starter.stdin.flush()
                _await_ready(starter.stdout)
        file.truncate(0)
        print(json.dumps([first.model_dump(), holder.model_dump()]), file=file, flush=True)
        return _Marks(first, holder)

    def _outer_script(self) -> str:
        """It runs in the node's network."""
        as_root = ["unshare", "--user", "--map-root-user"]
        command = ["sh", "-ec", self._inner_script()]
        if self.walls:
            pasta = [str(self.sandbox.pasta), "--quiet", "--foreground", "--netns-only", "--runas", "0"]
            command = [*as_root * self.sandbox.as_nobody, *pasta, *self.walls.pasta_options(), "--", *command]
        if self.memory:  # root mounts it outside the user namespace, in which `nobody` could make no file
            self.memory.mount_point.mkdir(exist_ok=True)
            mounting = f'mount -n -t tmpfs -o nosuid,nodev,size={self.memory.size} shm "$0"; exec "$@"'
            command = ["sh", "-ec", mounting, str(self.memory.mount_point), *command]
            command = ["unshare", "--mount", "--propagation=slave", *command]
        tunnel = shlex.join(["setpriv", "--pdeathsig=KILL", sys.executable, "-I", "-S", str(_TUNNEL)])
        beside = f"exec 3<&0; {tunnel} <&3 &" if self.tunnel else ""
        return f"echo $$; {beside}\nexec {shlex.join([*as_root * (not self.sandbox.as_nobody), *command])}"

    def _inner_script(self) -> str:
        script = ""
        if self.walls:
            devices = {address: _device(address) for address in (self.tunnel.peers if self.tunnel else ())}
            routes = [*self.walls.routes(), *self.walls.routes_to_peers(devices)]
            script += f"printf '%s\\n' {shlex.join(routes)} | ip -batch -\n"
        if self.walls and self.memory:  # the last line uncovers the node's /proc again, which bubblewrap needs
            script += _OWN_INTERFACES.format(shlex.quote(str(self.memory.mount_point)))
        file = shlex.quote(str(self.file.absolute()))
        return f"{script}exec 3<{file}; echo ready; exec >/dev/null 2>&1; flock 3; exec rm -f {file}"


@dataclass(frozen=True)
class Membership:
    """What puts a sandbox into a pod. The defaults are for none."""

    entry: list[str] = field(default_factory=list)  # it goes before the sandbox's command line
    locks: Sequence[int] = ()
    files: Mapping[str, str] = field(default_factory=dict)
    shared_memory: Path | None = None


class _Marks(NamedTuple):
    first: ProcessMark
    holder: ProcessMark  # it is in the namespaces


def membership_of(pod: Pod | None) -> contextlib.AbstractContextManager[Membership]:
    return pod.joined() if pod else contextlib.nullcontext(Membership())


def first_pids(files: Iterable[Path]) -> set[int]:
    """Of the pods that are in use."""
    return {marks.first.pid for file in files if (marks := _marks_in(file)) and _is_held(file)}


def close_addresses(file: Path, addresses: Iterable[str]) -> None:
    """In a private network that runs already."""
    if (marks := _marks_in(file)) and marks.holder != marks.first:
        command = [*_entry(marks.holder.pid, user=True, net=True), "ip", "-force", "-batch", "-"]
        routes = "".join(f"{route}\n" for route in closing(addresses))
        subprocess.run(command, input=routes, env=_VARIABLES, text=True, capture_output=True, check=False)


def _entry(pid: int, *, user: bool, net: bool) -> list[str]:
    nsenter = shutil.which("nsenter", path=_VARIABLES["PATH"]) or "nsenter"
    return [nsenter, f"--target={pid}", *["--user", "--preserve-credentials"] * user, *["--net"] * net]


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[IO[str]]:
    while True:
        with path.open("a") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            if os.fstat(file.fileno()).st_nlink:  # or its last user had just left
                yield file
                return


def _is_held(path: Path) -> bool:
    with contextlib.suppress(FileNotFoundError), path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _marks_in(file: Path) -> _Marks | None:
    with contextlib.suppress(OSError, ValueError):
        marks = _Marks(*map(ProcessMark.model_validate, json.loads(file.read_bytes())))
        return marks if all(mark.find() for mark in marks) else None
    return None


def _await_ready(output: IO[str]) -> None:
    said = ""
    for line in output:
        if line == "ready\n":
            return
        said = line.strip()
    raise SandboxUnavailableError(said or "pasta ended without a message.")


def _is_init(pid: int) -> bool:
    return Path(f"/proc/{pid}/ns/pid").readlink() != Path("/proc/self/ns/pid").readlink()


def _device(address: str) -> str:
    return "peer" + "-".join(address.split(".")[2:])
