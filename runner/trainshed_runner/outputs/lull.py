"""Holds back what an adopted job has written unwatched, until it is between two rounds. Pure.

In the middle of one, its folder has files of two rounds, and the detector would take them for one.
"""

from collections import Counter
from collections.abc import Mapping

from trainshed_runner.outputs.first_round import QUIET_SECONDS
from trainshed_runner.outputs.names import Kind, shape_of
from trainshed_runner.outputs.states import FileState

_LONGEST_WAIT_SECONDS = 600  # weights may stay open for ever
_ROUNDS_TO_LEARN = 4


class Lull:
    def __init__(self, now: float) -> None:
        self.changes: dict[str, FileState | None] = {}
        self._began = self._written_at = now
        self._pauses: dict[int, float] = {}  # by round, its longest
        self._writes: Counter[str] = Counter()

    def has_come(self, changes: Mapping[str, FileState | None], now: float) -> bool:
        is_first_look = not self.changes
        self.changes |= changes
        least = min(max((state.kind for state in self.changes.values() if state), default=Kind.LOG), Kind.BEST)
        if least <= Kind.LOOSE or now - self._began >= _LONGEST_WAIT_SECONDS:
            return True
        written = {path: state for path, state in changes.items() if state and state.kind >= least}
        if written and not is_first_look:
            self._pauses[self._rounds] = max(self._pauses.get(self._rounds, 0), now - self._written_at)
            self._writes.update({shape_of(path) for path, state in written.items() if not state.is_open})
        if written or any(state and state.kind >= least and state.is_open for state in self.changes.values()):
            self._written_at = now
            return False
        return now - self._written_at >= self._pause_between_rounds()

    @property
    def _rounds(self) -> int:
        return max(self._writes.values(), default=0)

    def _pause_between_rounds(self) -> float:
        """For a script that never rests for long, about the longest of late. An earlier one may have been a stall."""
        if (rounds := self._rounds) < _ROUNDS_TO_LEARN:
            return QUIET_SECONDS
        longest = max(self._pauses.get(each, 0) for each in range(rounds - _ROUNDS_TO_LEARN, rounds + 1))
        return min(QUIET_SECONDS, 0.7 * longest)
