"""Measures for how long a replica has shown no progress: no log line, no tracked point and no change to its outputs."""

import stat
from collections.abc import Callable
from pathlib import Path

from trainshed_runner.outputs.states import Stamp
from trainshed_runner.outputs.walk import Listed, scan


class HangWatch:
    def __init__(self, output: Path, progress: Callable[[], object]) -> None:
        """`progress` gives something that changes with each log line and tracked point."""
        self._output, self._progress = output, progress
        self._signs: tuple[object, int | None] = (None, None)
        self._progressed_at = 0.0

    def quiet_seconds(self, now: float) -> float:
        before, progress = self._signs, self._progress()
        # A folder may hold many files, so it is walked only while nothing else happens.
        self._signs = (progress, _fingerprint(self._output) if progress == before[0] else None)
        if self._signs != before:
            self._progressed_at = now
        return now - self._progressed_at


def _fingerprint(folder: Path) -> int:
    """Without Aim repos, into which a thread of Aim's writes the machine's load even while the script is stuck."""
    items = scan(folder, lambda path, _: path.rpartition("/")[2] == ".aim")
    return sum(
        hash((each.path, Stamp.of(each.status))) for each in items if isinstance(each, Listed) and _is_file(each)
    )


def _is_file(item: Listed) -> bool:
    return not stat.S_ISDIR(item.status.st_mode)
