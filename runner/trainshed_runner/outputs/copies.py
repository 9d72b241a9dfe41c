"""Copies a file that a job may overwrite at any moment, without holding the job up."""

import contextlib
import fcntl
import mmap
import os
import struct
from collections.abc import Callable
from pathlib import Path

from trainshed_proto.limits import MIB
from trainshed_shared.system_calls import copy_file_range

LARGE_BYTES = 256 * MIB
_STEP_BYTES = 32 * MIB
_FICLONERANGE = 0x4020940D


def copy_file(source: int, file: Path, check: Callable[[], None]) -> None:
    """`check` is called after each step, and may raise to give up."""
    file.parent.mkdir(exist_ok=True)
    with file.open("wb") as opened:
        target, size = opened.fileno(), os.fstat(source).st_size
        if size >= LARGE_BYTES and not _shares_blocks(source, target):
            os.lseek(source, _write_past_the_page_cache(source, target, size, check), os.SEEK_SET)
        while copy_file_range(source, target, _STEP_BYTES):
            check()
    check()


def _shares_blocks(source: int, target: int) -> bool:
    with contextlib.suppress(OSError):
        fcntl.ioctl(target, _FICLONERANGE, struct.pack("qQQQ", source, 0, MIB, 0))
        return True
    return False


def _write_past_the_page_cache(source: int, target: int, size: int, check: Callable[[], None]) -> int:
    """That takes no CPU time or memory from the job. Returns how far it got: not every file system allows it."""
    done = 0
    with contextlib.suppress(OSError, ValueError):  # the latter if the file has shrunk
        fcntl.fcntl(target, fcntl.F_SETFL, os.O_DIRECT)
        while done + _STEP_BYTES <= size:
            with mmap.mmap(source, _STEP_BYTES, prot=mmap.PROT_READ, offset=done) as step:
                done += os.write(target, step)
            check()
    fcntl.fcntl(target, fcntl.F_SETFL, 0)
    return done
