"""Limits on CPU, memory and processes that the kernel enforces, where this user may make control groups."""

import contextlib
import errno
import os
import re
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

_ROOT = Path("/sys/fs/cgroup")
_PERIOD_MICROSECONDS = 100_000


class Cgroup(NamedTuple):
    """One group. In version 2 of cgroups the folders are the same."""

    memory: Path
    cpu: Path
    pids: Path | None = None  # None if the kernel does not let this user bound processes

    @classmethod
    def find_parent(cls) -> "Cgroup | None":
        """The group under which a trial showed that limited groups can be made and joined."""
        for parent in _candidates():
            trial = parent.child(f"trial-{os.getpid()}")
            try:
                trial.create(cpu=1, memory=2**30, processes=100)
                subprocess.run(trial.joining(["true"]), check=True, capture_output=True)
            except (OSError, subprocess.CalledProcessError):
                continue
            finally:
                trial.remove()
            return parent
        return None

    def child(self, name: str) -> "Cgroup":
        own = f"trainshed-{name}"
        return Cgroup(self.memory / own, self.cpu / own, self.pids and self.pids / own)

    @property
    def _folders(self) -> list[Path]:
        return list(dict.fromkeys(filter(None, self)))

    def create(self, cpu: float, memory: int, processes: int) -> None:
        for folder in self._folders:
            folder.mkdir(exist_ok=True)
        quota = round(cpu * _PERIOD_MICROSECONDS)
        if self.memory == self.cpu:
            required = {self.memory / "memory.max": memory, self.cpu / "cpu.max": quota}
            swap, no_swap = self.memory / "memory.swap.max", 0
        else:
            required = {self.memory / "memory.limit_in_bytes": memory, self.cpu / "cpu.cfs_quota_us": quota}
            swap, no_swap = self.memory / "memory.memsw.limit_in_bytes", memory
        if self.pids:
            required[self.pids / "pids.max"] = processes
        for file, value in required.items():
            file.write_text(str(value))
        if swap.exists():
            swap.write_text(str(no_swap))

    def change_memory(self, limit: int) -> None:
        names = ["memory.max"] if self.memory == self.cpu else ["memory.limit_in_bytes", "memory.memsw.limit_in_bytes"]
        files = [self.memory / name for name in names if (self.memory / name).exists()]
        # Version 1 keeps the limit with swap at or above the one without.
        for file in reversed(files) if files and limit > int(files[0].read_text()) else files:
            file.write_text(str(limit))

    def joining(self, command: Sequence[str]) -> list[str]:
        """The command, made to join this group before it runs."""
        script = 'while [ "$1" != -- ]; do echo $$ > "$1/cgroup.procs" || exit; shift; done; shift; exec "$@"'
        return ["/bin/sh", "-c", script, "sh", *map(str, self._folders), "--", *command]

    def ran_out_of_memory(self) -> bool:
        events = self.memory / ("memory.events" if self.memory == self.cpu else "memory.oom_control")
        return bool(re.search(r"^oom_kill [1-9]", events.read_text(), re.MULTILINE))

    def went_past_processes(self, limit: int) -> bool:
        """Threads count too."""
        if self.pids:
            return bool(re.search(r"^max [1-9]", (self.pids / "pids.events").read_text(), re.MULTILINE))
        return (self.cpu / ("cgroup.threads" if self.memory == self.cpu else "tasks")).read_bytes().count(b"\n") > limit

    def remove(self) -> None:
        deadline = time.monotonic() + 5
        for folder in self._folders:
            while True:
                try:
                    folder.rmdir()
                except OSError as error:
                    if error.errno == errno.EBUSY and time.monotonic() < deadline:  # a process is still exiting
                        time.sleep(0.005)
                        continue
                break


def _candidates() -> list[Cgroup]:
    own: dict[str, str] = {}
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            own |= dict.fromkeys(controllers.split(","), path.lstrip("/"))
    if "memory" in own and "cpu" in own:
        group = Cgroup(_ROOT / "memory" / own["memory"], _ROOT / "cpu" / own["cpu"])
        return [group._replace(pids=_ROOT / "pids" / own["pids"]), group] if "pids" in own else [group]
    if "" not in own or not (_ROOT / "cgroup.controllers").exists():
        return []
    # In version 2 a group with processes cannot limit children, so look at the ancestors too.
    folders = [_ROOT / own[""], *(_ROOT / own[""]).parents]
    return [Cgroup(each, each, pids) for each in folders if each.is_relative_to(_ROOT) for pids in (each, None)]
