"""What an owner keeps in its replica's folder. A later version reads these."""

import contextlib
import fcntl
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from trainshed_launch.save_requests import PLATFORM_AWAY

LOG = "log"
SOCKET = "owner.sock"
ERRORS = "owner.err"
_PID = "owner.pid"  # it is locked for as long as the owner lives
_EXIT = "exit.json"  # blank from the command's start until its end
_EXIT_BYTES = 512


def begin(folder: Path) -> int:
    """For the owner, before it starts the command. Returns the exit file, which now has its room on the disk."""
    pid_file = os.open(folder / _PID, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    os.write(pid_file, b"%d" % os.getpid())
    fcntl.flock(pid_file, fcntl.LOCK_EX)
    exit_file = os.open(folder / _EXIT, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    os.write(exit_file, b" " * _EXIT_BYTES)
    return exit_file


def show_life(exit_file: int) -> None:
    with contextlib.suppress(OSError):
        os.utime(exit_file)


def last_sign_of_life(folder: Path) -> float | None:
    """When the command ended, also if it was lost with its machine."""
    return (folder / _EXIT).stat().st_mtime if (folder / _EXIT).exists() else None


def write_exit(exit_file: int, facts: dict[str, Any]) -> None:
    os.pwrite(exit_file, json.dumps(facts).encode(), 0)


def read_exit(folder: Path) -> dict[str, Any] | None:
    with contextlib.suppress(OSError, ValueError):
        return dict(json.loads((folder / _EXIT).read_bytes()))
    return None


def start_time(folder: Path) -> float | None:
    """None if no owner has started the command."""
    return (folder / _PID).stat().st_mtime if (folder / _EXIT).exists() else None


def owner_of(folder: Path) -> psutil.Process | None:
    with contextlib.suppress(OSError, ValueError, psutil.Error), (folder / _PID).open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return psutil.Process(int(file.read()))
    return None


@contextlib.contextmanager
def socket_address(folder: Path) -> Iterator[str]:
    """It goes through a descriptor, since a socket's path may have only 107 bytes."""
    descriptor = os.open(folder, os.O_PATH)
    try:
        yield f"/proc/self/fd/{descriptor}/{SOCKET}"
    finally:
        os.close(descriptor)


def mark_away(save_requests: int, *, is_away: bool) -> None:
    """Tells `trainshed-save` whether waiting is of use. The job can write to that folder, so no link is followed."""
    with contextlib.suppress(OSError):
        if is_away:
            os.close(os.open(PLATFORM_AWAY, os.O_CREAT | os.O_EXCL, 0o644, dir_fd=save_requests))
        else:
            os.unlink(PLATFORM_AWAY, dir_fd=save_requests)
