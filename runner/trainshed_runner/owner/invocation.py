"""A command line that is ready to start."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

from trainshed_shared.processes import default_signals, descendants_of, send_signal


class Invocation(NamedTuple):
    argv: Sequence[str]
    cwd: Path | str = "/"
    env: Mapping[str, str] = {}
    pass_fds: Sequence[int] = ()
    user: int | None = None  # whom it becomes, if not this process's user


@contextlib.contextmanager
def running(invocation: Invocation, pipe_end: int) -> Iterator[psutil.Popen]:
    """The process takes over `pipe_end` for its output. Whatever still runs at the end is killed."""
    try:
        if invocation.user is not None:
            os.chown(pipe_end, invocation.user, invocation.user)  # or it could not open /dev/stdout
        with default_signals() as preexec_fn:  # Ray's workers block SIGINT
            process = psutil.Popen(
                invocation.argv,
                cwd=invocation.cwd,
                env=invocation.env,
                pass_fds=invocation.pass_fds,
                stdin=subprocess.DEVNULL,
                stdout=pipe_end,
                stderr=pipe_end,
                start_new_session=True,
                preexec_fn=preexec_fn,
            )
    finally:
        os.close(pipe_end)
    try:
        yield process
    finally:
        while process.poll() is None:
            send_signal(descendants_of(process), signal.SIGKILL)
            time.sleep(0.005)
