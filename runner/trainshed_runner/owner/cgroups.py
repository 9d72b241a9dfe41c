"""Limits on CPU, memory and processes that the kernel enforces, where this user may make control groups."""

import contextlib
import errno
import os
import re
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from trainshed_proto.limits import MIB

ROOT = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")
_PERIOD_MICROSECONDS = 100_000
_MOST_WEIGHT = 100  # times the usual one, as version 2 has it
_LEAF = "trainshed.node"  # where a group's own processes go, since version 2 lets it have those or limited children

MemoryBreach = Literal["out_of_memory", "node_out_of_memory"]


class Cgroup(NamedTuple):
    """One group. In version 2 of cgroups the folders are the same."""

    memory: Path
    cpu: Path
    pids: Path | None = None  # None if the kernel does not let this user bound processes
    firewalled: Path | None = None  # the group of version 2 by which the replica's firewall knows it, if it has one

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

    def of_version_2(self) -> Path | None:
        """For a parent. A machine whose limits are in version 1 may have the other beside it."""
        if self.memory == self.cpu:
            return self.memory
        own = ROOT / "unified" / _own_groups().get("", "")
        return own if (own / "cgroup.controllers").exists() else None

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
        self.change_cpu_weight(weight_for(cpu))

    def change_cpu_weight(self, share_of_usual: float) -> None:
        name, usual = ("cpu.weight", 100) if self.memory == self.cpu else ("cpu.shares", 1024)
        with contextlib.suppress(FileNotFoundError):  # a kernel may have quotas without weights
            (self.cpu / name).write_text(str(round(usual * share_of_usual)))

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

    def memory_breach(self) -> MemoryBreach | None:
        """`oom_kill` also counts what was killed because the machine, or a group above, had no memory left."""
        events = self.memory / ("memory.events" if self.memory == self.cpu else "memory.oom_control")
        if not _has_counted(events, "oom_kill"):
            return None
        if self.memory == self.cpu:
            reached_limit = _has_counted(events, "oom")
        else:  # version 1 has no such count
            peak, limit = (
                int((self.memory / f"memory.{name}_in_bytes").read_text()) for name in ("max_usage", "limit")
            )
            reached_limit = peak > limit - MIB
        return "out_of_memory" if reached_limit else "node_out_of_memory"

    def went_past_processes(self, limit: int) -> bool:
        """Threads count too."""
        if self.pids:
            return _has_counted(self.pids / "pids.events", "max")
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


def weight_for(cpu: float) -> float:
    """On a busy machine each of a job's CPUs counts as much as a whole process of the platform, such as the store."""
    return min(max(cpu, 1), _MOST_WEIGHT)


def _has_counted(file: Path, event: str) -> bool:
    return bool(re.search(rf"^{event} [1-9]", file.read_text(), re.MULTILINE))


def _own_groups() -> dict[str, str]:
    """By controller. That of version 2 has none."""
    own: dict[str, str] = {}
    with contextlib.suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            own |= dict.fromkeys(controllers.split(","), path.lstrip("/"))
    return own


def _candidates() -> Iterator[Cgroup]:
    own = _own_groups()
    if "memory" in own and "cpu" in own:
        group = Cgroup(ROOT / "memory" / own["memory"], ROOT / "cpu" / own["cpu"])
        yield from [group._replace(pids=ROOT / "pids" / own["pids"]), group] if "pids" in own else [group]
    elif "" in own:
        yield from _version_2_candidates(ROOT / own[""].removesuffix(_LEAF))


def _version_2_candidates(own: Path) -> Iterator[Cgroup]:
    """systemd cannot restart a service whose group has limited children. So ours keep their jobs in a second unit."""
    for folder in [*own.parent.glob("trainshed-jobs-*.service"), *[own] * _is_ours_to_divide(own)]:
        with contextlib.suppress(OSError):
            yield _divide(folder, vacate=True)
    for folder in own.parents:
        if folder.is_relative_to(ROOT) and (folder.suffix != ".service" or folder.name.startswith("user@")):
            with contextlib.suppress(OSError):
                _divide(folder)
                # systemd turns off the controllers that its units do not need, unless a child has them on.
                (below := folder / "trainshed").mkdir(exist_ok=True)
                yield _divide(below)


def _is_ours_to_divide(folder: Path) -> bool:
    """As a container's group is, or a scope that systemd has delegated."""
    if folder.suffix != ".scope":
        return folder.suffix != ".service"
    with contextlib.suppress(OSError):
        return bool({"user.delegate", "trusted.delegate"} & set(os.listxattr(folder)))
    return False


def _divide(folder: Path, *, vacate: bool = False) -> Cgroup:
    """Lets the group's children be limited."""
    controllers = {"cpu", "memory", "pids"} & set((folder / "cgroup.controllers").read_text().split())
    if not {"cpu", "memory"} <= controllers:
        raise OSError(errno.ENOTSUP, "It lacks a controller.")
    if vacate and (folder / "cgroup.type").exists():  # the machine's root has none, and may keep its processes
        _vacate(folder)
    (folder / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in sorted(controllers)))
    return Cgroup(folder, folder, folder if "pids" in controllers else None)


def _vacate(folder: Path) -> None:
    (folder / _LEAF).mkdir(exist_ok=True)
    for _ in range(10):  # they may fork meanwhile
        for pid in (folder / "cgroup.procs").read_text().split():
            with contextlib.suppress(ProcessLookupError):
                (folder / _LEAF / "cgroup.procs").write_text(pid)
