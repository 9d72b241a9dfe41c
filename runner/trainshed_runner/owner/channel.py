"""The owner's end of its socket. Both ends send lines of JSON, each with the keys that have changed."""

import contextlib
import json
import os
import select
import socket
import threading
from collections.abc import Callable
from typing import Any


class Channel:
    """It has a thread of its own, so that a runner that is stuck or gone never holds the job up."""

    def __init__(
        self, listener: socket.socket, on_orders: Callable[[dict[str, Any]], None], on_loss: Callable[[], None]
    ) -> None:
        self._listener, self._on_orders, self._on_loss = listener, on_orders, on_loss
        self._status: dict[str, Any] = {}
        self._news, self._bell = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self.is_connected = False

    def open(self, **status: Any) -> None:
        self._status = status
        threading.Thread(target=self._serve, daemon=True).start()

    def tell(self, **changes: Any) -> None:
        self._status.update(changes)
        with contextlib.suppress(BlockingIOError):
            os.write(self._bell, b"!")

    def _serve(self) -> None:
        while True:
            with self._listener.accept()[0] as runner, contextlib.suppress(OSError):
                self.is_connected = True
                self._talk(runner)
            self.is_connected = False
            self._on_loss()

    def _talk(self, runner: socket.socket) -> None:
        sent: dict[str, Any] = {}
        unread, poller = b"", select.poll()
        poller.register(self._news, select.POLLIN)
        while True:
            status = self._status.copy()
            changes = {key: value for key, value in status.items() if key not in sent or sent[key] != value}
            # The changes wait for room in the socket, so that orders still arrive from a runner that is not reading.
            poller.register(runner, select.POLLIN | (select.POLLOUT if changes else 0))
            ready = dict(poller.poll())
            events = ready.get(runner.fileno(), 0)
            if self._news in ready:
                os.read(self._news, 65536)
            if events & ~select.POLLOUT:
                if not (data := runner.recv(65536)):
                    return
                *lines, unread = (unread + data).split(b"\n")
                for line in lines:
                    self._on_orders(json.loads(line))
            if events & select.POLLOUT:
                runner.sendall(json.dumps(changes).encode() + b"\n")
                sent = status
