"""FOLDER DESCRIPTOR...: serves the routes on its standard input, for as long as the node has a runner or a job."""

import asyncio
import fcntl
import os
import signal
import socket
import sys
from pathlib import Path

from trainshed_runner.core.owners import owners_in
from trainshed_runner.forwarder.mirrors import HubServer, MirrorServer
from trainshed_runner.forwarder.process import Forwarder
from trainshed_runner.forwarder.proxies import ProxyServer, SocksServer
from trainshed_runner.forwarder.routes import Kind
from trainshed_runner.forwarder.servers import Server

_LOOK_SECONDS = 2
_SERVERS: dict[Kind, type[Server]] = {
    "proxy": ProxyServer,
    "socks": SocksServer,
    "mirror": MirrorServer,
    "hub": HubServer,
}


async def serve(node_folder: Path, forwarder: Forwarder, listeners: list[int]) -> None:
    for route, listener in zip(forwarder.routes, listeners, strict=True):
        server = _SERVERS[route.kind](route, forwarder.settings)
        await asyncio.start_server(server.serve, sock=socket.socket(fileno=listener), backlog=socket.SOMAXCONN)
    runners_lock = os.open(node_folder, os.O_RDONLY)
    while True:
        await asyncio.sleep(_LOOK_SECONDS)
        try:
            fcntl.flock(runners_lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            continue
        if not owners_in(node_folder):
            os._exit(0)  # with the lock, so that no new runner counts on this process
        fcntl.flock(runners_lock, fcntl.LOCK_UN)


if __name__ == "__main__":
    given = Forwarder.model_validate_json(sys.stdin.read())
    if pid := os.fork():  # so that it is no child of the runner
        print(pid, flush=True)
        os._exit(0)
    os.setsid()
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    signal.pthread_sigmask(signal.SIG_SETMASK, [])  # Ray's workers block some
    asyncio.run(serve(Path(sys.argv[1]), given, list(map(int, sys.argv[2:]))))
