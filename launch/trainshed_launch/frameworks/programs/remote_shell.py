"""remote_shell.py [SSH OPTIONS] HOST COMMAND...: stands in for ssh between a job's replicas.

The listener sends a challenge, and runs a command only if it is signed with the attempt's secret.
All that follows is frames: a kind, a length and that many bytes.
"""

import contextlib
import getopt
import hmac
import json
import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import IO, Any, Dict, List, Optional, Tuple

CHALLENGE, SIGNATURE, COMMAND, STDIN, STDOUT, STDERR, EXIT = range(7)
_HEADER, _LARGEST_FRAME, _CHUNK = struct.Struct("!BI"), 2**20, 2**16
_GREETING_SECONDS = 60
_SSH_OPTIONS = "46AaCfGgKkMNnqsTtVvXxYyB:b:c:D:E:e:F:I:i:J:L:l:m:O:o:p:Q:R:S:W:w:"
_SSH_FAILED = 255


def read_settings() -> Dict[str, Any]:
    return dict(json.loads(Path(__file__).with_name("settings.json").read_text(encoding="utf-8")))


def sign(secret: str, challenge: bytes, command: bytes) -> bytes:
    return hmac.new(secret.encode(), challenge + command, "sha256").digest()


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._connection, self._incoming, self._sending = connection, connection.makefile("rb"), threading.Lock()

    def send(self, kind: int, data: bytes) -> None:
        with self._sending:
            self._connection.sendall(_HEADER.pack(kind, len(data)) + data)

    def receive(self) -> Tuple[int, bytes]:
        kind, length = _HEADER.unpack(self._read(_HEADER.size))
        return kind, self._read(length)

    def forward(self, descriptor: int, kind: int) -> threading.Thread:
        """Start a thread that sends what the descriptor yields as frames. An empty frame marks the end."""

        def copy() -> None:
            with contextlib.suppress(OSError):
                for data in iter(lambda: os.read(descriptor, _CHUNK), b""):
                    self.send(kind, data)
                self.send(kind, b"")

        thread = threading.Thread(target=copy, daemon=True)
        thread.start()
        return thread

    def _read(self, length: int) -> bytes:
        data = self._incoming.read(length) if length <= _LARGEST_FRAME else b""
        if len(data) < length:
            raise ConnectionError("The connection was closed.")
        return data


def listen(address: str, port: int, secret: str) -> None:
    """Accept commands in the background. Python does not exit while one of them is running."""
    if not secret:
        sys.exit("The job has no secret to guard its remote shell with.")
    listener = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.bind((address, port))
    listener.listen(128)

    def accept() -> None:
        while True:
            with contextlib.suppress(OSError):
                threading.Thread(target=_greet, args=(listener.accept()[0], secret), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()


def _greet(connection: socket.socket, secret: str) -> None:
    with connection, contextlib.suppress(OSError):
        connection.settimeout(_GREETING_SECONDS)
        channel, challenge = Channel(connection), os.urandom(32)
        channel.send(CHALLENGE, challenge)
        (_, signature), (_, command) = channel.receive(), channel.receive()
        if hmac.compare_digest(signature, sign(secret, challenge, command)):
            connection.settimeout(None)
            session = threading.Thread(target=_run, args=(channel, command), daemon=False)
            session.start()
            session.join()


def _run(channel: Channel, command: bytes) -> None:
    shell, pipe = os.fsencode(shutil.which("bash") or "/bin/sh"), subprocess.PIPE
    process = subprocess.Popen([shell, b"-c", command], stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True)
    assert process.stdin and process.stdout and process.stderr
    threading.Thread(target=_feed, args=(channel, process, process.stdin), daemon=True).start()
    for copier in [channel.forward(process.stdout.fileno(), STDOUT), channel.forward(process.stderr.fileno(), STDERR)]:
        copier.join()
    status = process.wait()
    with contextlib.suppress(OSError):
        channel.send(EXIT, bytes([status if status >= 0 else 128 - status]))


def _feed(channel: Channel, process: "subprocess.Popen[bytes]", stdin: IO[bytes]) -> None:
    """Passes the caller's input on, and hangs up on the command if the caller goes away."""
    with contextlib.suppress(OSError):
        while True:
            _, data = channel.receive()
            with contextlib.suppress(OSError, ValueError):  # the command need not read it
                stdin.write(data)
                stdin.flush() if data else stdin.close()
    if process.returncode is None:
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGHUP)


def call(address: str, port: int, secret: str, command: bytes, stdin: Optional[int]) -> int:
    channel = Channel(_connect(address, port))
    channel.send(SIGNATURE, sign(secret, channel.receive()[1], command))
    channel.send(COMMAND, command)
    channel.send(STDIN, b"") if stdin is None else channel.forward(stdin, STDIN)
    while True:
        kind, data = channel.receive()
        if kind == EXIT:
            return data[0]
        stream = sys.stdout.buffer if kind == STDOUT else sys.stderr.buffer
        stream.write(data)
        stream.flush()


def _connect(address: str, port: int) -> socket.socket:
    """A peer may still be installing its packages. If it fails instead, the platform stops this replica."""
    while True:
        with contextlib.suppress(ConnectionRefusedError):
            return socket.create_connection((address, port))
        time.sleep(0.1)


def main(arguments: List[str]) -> int:
    settings = read_settings()
    try:
        options, (target, *words) = getopt.getopt(arguments, _SSH_OPTIONS)
        later_options, words = getopt.getopt(words, _SSH_OPTIONS)
        address, port = settings["listeners"][target.rpartition("@")[2]]
    except (getopt.GetoptError, ValueError, KeyError):
        return _real_ssh(arguments)
    stdin = None if ("-n", "") in options + later_options else 0
    try:
        return call(address, port, settings["secret"], os.fsencode(" ".join(words) or "exec sh"), stdin)
    except OSError as error:
        print(f"ssh: {target}: {error}", file=sys.stderr)
        return _SSH_FAILED


def _real_ssh(arguments: List[str]) -> int:
    """For hosts outside the job, as when git clones."""
    ours = str(Path(__file__).parents[1] / "bin")
    program = shutil.which("ssh", path=os.pathsep.join(each for each in os.get_exec_path() if each != ours))
    if program:
        os.execv(program, ["ssh", *arguments])
    print("ssh: This is none of the job's hosts, and its environment has no ssh to reach others with.", file=sys.stderr)
    return _SSH_FAILED


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
