"""A script asks for a save by making a file in a folder, and has its answer when that file is gone."""

import contextlib
import os
import threading
from pathlib import Path

from trainshed_launch.save_requests import PLATFORM_AWAY
from trainshed_runner.owner.files import mark_away

_MOST_PENDING = 1000


class SaveRequests:
    def __init__(self, folder: Path, answered: int) -> None:
        """It follows no link, which a running job may have put in the folder's place."""
        self.descriptor: int | None = None
        with contextlib.suppress(OSError):
            self.descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        self._pending: dict[str, int] = {}
        self._lock = threading.Lock()
        self._count = answered
        self._is_away: bool | None = None

    def count(self) -> int:
        """How many there have been so far."""
        with self._lock, contextlib.suppress(OSError):
            for name in os.listdir(self.descriptor) if self.descriptor is not None else ():  # noqa: PTH208
                if name != PLATFORM_AWAY and name not in self._pending and len(self._pending) < _MOST_PENDING:
                    self._pending[name] = self._count = self._count + 1
        return self._count

    def say_whether_away(self, is_away: bool) -> None:
        with self._lock:
            if is_away != self._is_away and self.descriptor is not None:
                mark_away(self.descriptor, is_away=is_away)
                self._is_away = is_away

    def answer(self, count: int) -> None:
        with self._lock:
            for name in [name for name, number in self._pending.items() if number <= count]:
                with contextlib.suppress(OSError):
                    os.unlink(name, dir_fd=self.descriptor)
                    del self._pending[name]

    def close(self) -> None:
        with self._lock:
            if self.descriptor is not None:
                os.close(self.descriptor)
            self.descriptor, self._pending = None, {}
