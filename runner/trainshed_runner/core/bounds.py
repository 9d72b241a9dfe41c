"""What this machine's kernel means for the bound on a job's processes, and for counting its files."""

import contextlib
import functools
import os
import re
from pathlib import Path

from trainshed_shared.sandbox import Sandbox


def most_processes(wanted: int) -> int:
    """No job may have more than half of what the whole machine can run."""
    return min([wanted, *(each // 2 for each in _kernels_limits())])


def process_backstop(sandbox: Sandbox, processes: int) -> str:
    """Shell commands by which the kernel, without cgroups, halts a job that forks faster than the watchdog looks.

    Linux counts each user namespace's processes apart from 5.14 on. Otherwise all jobs would share the bound.
    """
    release = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    return f"ulimit -u {processes * 5 // 4 + 16} 2>/dev/null; " if sandbox.user is None and release >= (5, 14) else ""


def unlocking(sandbox: Sandbox | None) -> list[str]:
    """Runs a command that may read all of this user's folders, whatever modes a job has given them."""
    if not sandbox or os.geteuid() == 0:
        return []
    as_owner = ["--unshare-user", "--uid", "0", "--cap-add", "CAP_DAC_READ_SEARCH"]
    return [str(sandbox.bwrap), "--die-with-parent", *as_owner, "--ro-bind", "/", "/"]


@functools.cache
def _kernels_limits() -> list[int]:
    with contextlib.suppress(OSError):
        return [int(Path("/proc/sys/kernel", name).read_text()) for name in ("pid_max", "threads-max")]
    return []
