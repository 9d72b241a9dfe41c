"""Owners are forks of one process for each runner. So each starts at once, and they share their modules' memory.

The runner sends each of an owner's descriptors in a message of its own, which says the number that it must have, and
then the replica's folder. The server never reads a task, so no owner inherits another's secrets.
"""

import fcntl
import gc
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping
from pathlib import Path

from trainshed_shared.processes import default_signals, show_as

_COMMAND = (sys.executable, "-P", "-m", "trainshed_runner.owner")
_MESSAGE_BYTES = 8192


class ForkServer:
    """The runner's end. The server starts when it is first needed, and ends with the runner."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def start_owner(self, folder: Path, descriptors: Mapping[int, int]) -> None:
        """`descriptors` has ours, by the numbers that the owner gets them under."""
        with self._lock:
            if not self._running or self._running[0].poll() is not None:
                self._running = _start_server()
            server, connection = self._running
            try:
                for number, descriptor in descriptors.items():
                    socket.send_fds(connection, [b"%d" % number], [descriptor])
                connection.send(bytes(folder))
                if not connection.recv(1):
                    raise ConnectionError("The process that starts jobs has ended.")
            except OSError:  # or the next owner might get these descriptors
                server.kill()
                server.wait()
                raise


def _start_server() -> tuple[subprocess.Popen[bytes], socket.socket]:
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with theirs, default_signals() as preexec_fn:  # Ray's workers block SIGINT
        stdin = theirs.fileno()
        return subprocess.Popen(_COMMAND, cwd="/", stdin=stdin, start_new_session=True, preexec_fn=preexec_fn), ours


def become_an_owner() -> Path:
    """The server's end. It returns only in a new owner, with the replica's folder."""
    gc.freeze()
    connection, descriptors = socket.socket(fileno=sys.stdin.fileno()), dict[int, int]()
    while True:
        message, received, _, _ = socket.recv_fds(connection, _MESSAGE_BYTES, 1)
        if not message:
            sys.exit()
        if message.isdigit():
            [descriptors[int(message)]] = received
        elif child := os.fork():
            os.waitpid(child, 0)
            while descriptors:
                os.close(descriptors.popitem()[1])
            connection.send(b"!")
        else:
            break
    connection.detach()
    _renumber(descriptors)
    if os.fork():  # so that it is no descendant of the runner
        os._exit(0)
    os.setsid()
    show_as([*_COMMAND, folder := os.fsdecode(message)], os.environ)
    return Path(folder)


def _renumber(descriptors: Mapping[int, int]) -> None:
    """In two steps, since one may have the number that another must get."""
    aside = {number: fcntl.fcntl(each, fcntl.F_DUPFD, max(descriptors) + 1) for number, each in descriptors.items()}
    for each in descriptors.values():
        os.close(each)
    for number, each in aside.items():
        os.dup2(each, number)
        os.close(each)
