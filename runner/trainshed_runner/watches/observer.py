"""Runs one replica's hang watch and process watch whenever the bridge asks. The bridge judges the job as a whole."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from trainshed_proto.launch import Launch
from trainshed_proto.units import parse_duration
from trainshed_proto.watches import Observation, ProcessStacks, Watch
from trainshed_runner.watches.hang_watch import HangWatch
from trainshed_runner.watches.process_watch import ProcessWatch
from trainshed_runner.watches.processes import see_all
from trainshed_runner.watches.stacks import take_stacks

_NAMED_LOSSES = 8


class Observer:
    """The watches' clock runs only while the job is awake and observed, so no suspension or outage counts."""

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
        self._frozen, self._clock = frozen, clock
        self._hang_watch = HangWatch(output, progress) if self._watch.hang else None
        self._process_watch = ProcessWatch(parse_duration(self._watch.processes)) if self._watch.processes else None
        self._root: psutil.Process | None = None
        self._lock = threading.Lock()
        self._looked_at = clock()
        self._watched = 0.0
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
            quiet_seconds = self._hang_watch.quiet_seconds(self._watched) if self._hang_watch else self._watched
            if self._process_watch and (lost := self._process_watch.look(see_all(root), self._watched)):
                labels = "; ".join(each.label for each in lost[:_NAMED_LOSSES])
                count = "a Python process" if len(lost) == 1 else f"{len(lost)} Python processes"
                self._losses.append(f"Replica {self._replica} has lost {count} ({labels}).")
            return Observation(quiet_seconds=quiet_seconds, losses=self._losses)

    def stacks(self) -> list[ProcessStacks]:
        root = self._root
        return take_stacks(self._replica, root) if root else []
