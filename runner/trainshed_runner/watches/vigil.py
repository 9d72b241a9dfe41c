"""Keeps watch over one replica. The bridge makes it look, and judges the job as a whole."""

import contextlib
import stat
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from trainshed_proto.launch import Launch
from trainshed_proto.units import parse_duration
from trainshed_proto.watches import Observation, ProcessStacks, Watch
from trainshed_runner.outputs.states import Stamp
from trainshed_runner.outputs.walk import Listed, scan
from trainshed_runner.watches.patrol import Patrol
from trainshed_runner.watches.processes import see_all
from trainshed_runner.watches.stacks import take_stacks

_NAMED_LOSSES = 8


class Vigil:
    """Its clock runs only while it is made to look at a job that is awake, so no suspension or outage counts."""

    def __init__(
        self,
        launch: Launch,
        output: Path,
        progress: Callable[[], object],
        frozen: Callable[[], bool],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`progress` gives something that changes with each log line and tracked point."""
        self._replica, self._watch = launch.replica.name, launch.spec.watch or Watch()
        self._output, self._progress, self._frozen, self._clock = output, progress, frozen, clock
        self._patrol = Patrol(parse_duration(self._watch.processes)) if self._watch.processes else None
        self._root: psutil.Process | None = None
        self._lock = threading.Lock()
        self._looked_at = clock()
        self._watched = self._progressed_at = 0.0
        self._signs: tuple[object, int | None] = (None, None)
        self._losses: list[str] = []

    @contextlib.contextmanager
    def accompany(self, root: psutil.Process) -> Iterator[None]:
        self._root = root
        try:
            yield
        finally:
            self._root = None

    def observe(self) -> Observation:
        """Blocks."""
        with self._lock:
            if (root := self._root) is None:
                return Observation()
            now = self._clock()
            self._watched += 0 if self._frozen() else min(now - self._looked_at, 2 * self._watch.look_seconds)
            self._looked_at = now
            if self._watch.hang and self._has_progressed():
                self._progressed_at = self._watched
            if self._patrol and (lost := self._patrol.look(see_all(root), self._watched)):
                labels = "; ".join(each.label for each in lost[:_NAMED_LOSSES])
                count = "a Python process" if len(lost) == 1 else f"{len(lost)} Python processes"
                self._losses.append(f"Replica {self._replica} has lost {count} ({labels}).")
            return Observation(quiet_seconds=self._watched - self._progressed_at, losses=self._losses)

    def stacks(self) -> list[ProcessStacks]:
        root = self._root
        return take_stacks(self._replica, root) if root else []

    def _has_progressed(self) -> bool:
        before, progress = self._signs, self._progress()
        # A folder may hold many files, so it is walked only while nothing else happens.
        self._signs = (progress, _fingerprint(self._output) if progress == before[0] else None)
        return self._signs != before


def _fingerprint(folder: Path) -> int:
    """Without Aim repos, into which a thread of Aim's writes the machine's load even while the script is stuck."""
    items = scan(folder, lambda path, _: path.rpartition("/")[2] == ".aim")
    return sum(
        hash((each.path, Stamp.of(each.status))) for each in items if isinstance(each, Listed) and _is_file(each)
    )


def _is_file(item: Listed) -> bool:
    return not stat.S_ISDIR(item.status.st_mode)
