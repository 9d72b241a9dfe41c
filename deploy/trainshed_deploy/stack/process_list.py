"""`run/processes.json`: which processes are the stack's, so that only those are ever signalled."""

import os
import signal
import tempfile
import time
from enum import IntEnum
from pathlib import Path

import psutil
from pydantic import BaseModel, Field

from trainshed_deploy.stack.home import Home
from trainshed_shared.folders import remove_tree, write_private
from trainshed_shared.process_marks import ProcessMark
from trainshed_shared.processes import descendants_of, is_alive, send_signal


class Stop(IntEnum):
    """The signals that stop a supervisor, by what becomes of the jobs."""

    KEEP_JOBS = signal.SIGTERM  # as systemd sends it, and a machine that shuts down
    END_JOBS = signal.SIGINT
    KILL_JOBS = signal.SIGUSR2


class ProcessList(BaseModel):
    supervisor: ProcessMark = Field(default_factory=lambda: ProcessMark.of(os.getpid()))
    children: dict[str, ProcessMark] = {}
    ready: bool = False
    ending_jobs: int = 0  # how many a stop is waiting for
    temp_dir: Path

    @classmethod
    def begin(cls, home: Home) -> "ProcessList":
        """For a supervisor that holds the home's lock."""
        if stale := cls.read(home):
            stale.clear_away(home)
        # Under /tmp whatever TMPDIR says, because Ray's sockets need a short path.
        process_list = cls(temp_dir=Path(tempfile.mkdtemp(prefix="ts-ray-", dir="/tmp")))
        process_list.write(home)
        return process_list

    @classmethod
    def read(cls, home: Home) -> "ProcessList | None":
        try:
            return cls.model_validate_json((home.run / "processes.json").read_bytes())
        except (OSError, ValueError):
            return None

    def write(self, home: Home) -> None:
        write_private(home.run / "processes.json", self.model_dump_json(indent=2))

    def clear_away(self, home: Home) -> None:
        """End whatever is left of the children, as after a crash of the supervisor."""
        for mark in self.children.values():
            end_family(mark)
        remove_tree(self.temp_dir)
        (home.run / "processes.json").unlink(missing_ok=True)


def end_family(mark: ProcessMark) -> None:
    """Kill a child and all that it started. Each child leads a session, which outlives it while it has members."""
    if mark.is_superseded():
        return  # the session is not ours
    while family := [
        process for process in psutil.process_iter() if _session(process) == mark.pid and is_alive(process)
    ]:
        send_signal([*family, *(inner for process in family for inner in descendants_of(process))], signal.SIGKILL)
        time.sleep(0.01)


def _session(process: psutil.Process) -> int | None:
    try:
        return os.getsid(process.pid)
    except OSError:
        return None
