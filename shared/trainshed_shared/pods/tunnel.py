"""Carries a job's packets between its pods, over one TCP connection for each direction.

Ports that pasta forwarded would be open to whatever has the node's network. A tunnel takes only those who know the
job's secret, and any port works through it. It runs for as long as the job, so it imports little.
"""

import contextlib
import ctypes
import fcntl
import hmac
import json
import os
import socket
import struct
import sys
import threading
import time
from collections.abc import Callable, Mapping
from typing import NoReturn

_TUNSETIFF, _TUN_WITHOUT_HEADER = 0x400454CA, 0x1001
_IP_VERSION, _IP_HEADER, _LARGEST_PACKET, _TOKEN_BYTES = 4, 20, 65535, 32
_GREETING_SECONDS, _RETRY_SECONDS = 5, 0.05
_SILENCE_MS = 20_000  # after a partition, a new connection is made sooner than the old one would be tried again


def open_devices(pod: int, names: list[str]) -> list[int]:
    """A child opens them, since this process must stay in the node's network."""
    ours, theirs = socket.socketpair()
    if not (child := os.fork()):
        for namespace in [os.open(f"/proc/{pod}/ns/{name}", os.O_RDONLY) for name in ("user", "net")]:
            if ctypes.CDLL(None).setns(namespace, 0):
                sys.exit("The tunnel cannot enter its pod.")
        for name in names:
            device = os.open("/dev/net/tun", os.O_RDWR)
            fcntl.ioctl(device, _TUNSETIFF, struct.pack("16sH22x", name.encode(), _TUN_WITHOUT_HEADER))
            socket.send_fds(theirs, [b"!"], [device])
        os._exit(0)
    theirs.close()
    devices = [socket.recv_fds(ours, 1, 1)[1][0] for _ in names]
    os.waitpid(child, 0)
    return devices


def send(device: int, address: tuple[str, int], token: bytes) -> NoReturn:
    while True:
        packet = os.read(device, _LARGEST_PACKET)
        while True:
            try:
                connection = socket.create_connection(address, _GREETING_SECONDS)
                break
            except OSError:
                time.sleep(_RETRY_SECONDS)
        with connection, contextlib.suppress(OSError):  # the job's own TCP repeats what is lost here
            connection.settimeout(None)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _SILENCE_MS)
            connection.sendall(token)
            while True:
                if packet[0] >> 4 == _IP_VERSION:
                    connection.sendall(packet)
                packet = os.read(device, _LARGEST_PACKET)


def receive(connection: socket.socket, devices: Mapping[bytes, int]) -> None:
    with connection, connection.makefile("rb") as stream, contextlib.suppress(OSError):
        connection.settimeout(_GREETING_SECONDS)
        greeting = stream.read(_TOKEN_BYTES)
        for token, device in devices.items():
            if hmac.compare_digest(token, greeting):
                connection.settimeout(None)
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
                while len(header := stream.read(_IP_HEADER)) == _IP_HEADER:
                    os.writev(device, [header, stream.read(int.from_bytes(header[2:4]) - _IP_HEADER)])


def listen(address: tuple[str, int]) -> socket.socket:
    """The tunnel of an earlier pod of this job may still be on its way out."""
    for _ in range(int(_GREETING_SECONDS / _RETRY_SECONDS)):
        with contextlib.suppress(OSError):
            return socket.create_server(address)
        time.sleep(_RETRY_SECONDS)
    return socket.create_server(address)


def in_background(work: Callable[..., object], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


def main(pod: int, secret: str, here: tuple[str, int], peers: dict[str, tuple[str, int]]) -> NoReturn:
    def token(sender: tuple[str, int], receiver: tuple[str, int]) -> bytes:
        return hmac.digest(secret.encode(), json.dumps(["tunnel", sender, receiver]).encode(), "sha256")

    listener, expected = listen((here[0], here[1])), {}
    for device, peer in zip(open_devices(pod, list(peers)), peers.values(), strict=True):
        expected[token(peer, here)] = device
        in_background(send, device, peer, token(here, peer))
    print("ready", flush=True)
    while True:
        try:
            in_background(receive, listener.accept()[0], expected)
        except (OSError, RuntimeError):  # strangers have used up its descriptors or threads, for a moment
            time.sleep(_RETRY_SECONDS)


if __name__ == "__main__":
    main(**json.loads(sys.stdin.readline()))
