"""Stands in for the sandbox's init where there is no sandbox: no process of the job outlives it.

python -m trainshed_runner.core.keeper COMMAND...
"""

import contextlib
import os
import select
import signal
import subprocess
import sys

import psutil

from trainshed_runner.core.drain import drain
from trainshed_shared.processes import adopt_orphans, descendants_of, send_signal, signal_when_parent_dies


def main(command: list[str]) -> int:
    stopping = False

    def note_stop(*_: object) -> None:
        nonlocal stopping
        stopping = True

    signal.signal(signal.SIGTERM, note_stop)
    signal.signal(signal.SIGHUP, lambda *_: sys.exit(128 + signal.SIGKILL))
    signal_when_parent_dies(signal.SIGHUP)
    if _has_no_reader(sys.stdout.fileno()):  # the parent died before that was set
        return 128 + signal.SIGKILL
    adopt_orphans()
    status = 0
    try:
        job = subprocess.Popen(command)
        with contextlib.suppress(ChildProcessError):
            while True:
                pid, raw_status = os.wait()
                if pid == job.pid:
                    status = os.waitstatus_to_exitcode(raw_status)
                    if not stopping:  # during a stop, a program that outlives its shell keeps its grace period
                        break
        drain()
    finally:
        while leftovers := descendants_of(psutil.Process()):
            send_signal(leftovers, signal.SIGKILL)
            with contextlib.suppress(ChildProcessError):
                os.wait()
    return status if status >= 0 else 128 - status


def _has_no_reader(pipe: int) -> bool:
    (poller := select.poll()).register(pipe, select.POLLERR)
    return bool(poller.poll(0))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
