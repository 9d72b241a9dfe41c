"""Holds back files that may have been overwritten unseen, until a look finds them between two rounds. Pure.

Looks that are as far apart as the rounds may find one round's first files beside the last files of the round before.
Their times give that away: the pause between the rounds lies among them, and is longer than the pause since the last.
"""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

from trainshed_runner.outputs.names import Kind, numbers_in, shape_of
from trainshed_runner.outputs.states import CLOCK_TICK_SECONDS, FileState

_REMEMBERED_WRITES, _FEW_FILES, _MOST_FILES = 5, 16, 1000
_NEW_FOR_LOOKS = 3  # by then a file that is overwritten so quickly has shown it
_OUT_OF_STEP = 3  # a file that stays as it is while another is written so often is no part of that one's rounds
_LONGEST_PAUSE_SECONDS, _LONGEST_WAIT_SECONDS = 5, 60


class Released(NamedTuple):
    changes: Mapping[str, FileState | None]
    blind_for: float  # the longest time for which any of them went unseen
    one_round: frozenset[str] = frozenset()  # those that are of one round, after others that may have been missed


class Overwrites:
    def __init__(self) -> None:
        self.held: dict[str, FileState] = {}
        self.doubted: set[str] = set()  # the others are held only so that all keep their order
        self._times: dict[str, deque[float]] = {}  # by path, of the last versions that were seen closed
        self._first_seen: dict[str, float] = {}
        self._shapes_first_seen: dict[str, float] = {}
        self._round_ends: set[str] = set()  # the paths that came last
        self._overtaken = defaultdict[str, Counter[str]](Counter)  # by path, the others' writes since its own
        self._unseen_since = self._longest_gap = 0.0  # between two looks, while it holds
        self._has_missed_a_write = False

    @property
    def are_quick(self) -> bool:
        """Whether a doubted file has been overwritten about as often as it was looked at. Or they are only new."""
        return any(self._is_quick(path, self.held[path]) for path in self.doubted)

    def filter(self, changes: Mapping[str, FileState | None], now: float, blind_for: float) -> Released:
        """`now` is when the look began, and `blind_for` how long after the one before."""
        if not self.held:
            self._unseen_since, self._longest_gap, self._has_missed_a_write = now - blind_for, 0, False
        self._longest_gap = max(self._longest_gap, blind_for)
        passed = self._hold(changes, now)
        if not self.held:
            return Released(passed, blind_for)
        for path in [path for path, writes in self._overtaken.items() if max(writes.values()) >= _OUT_OF_STEP]:
            passed[path], blind_for = self.held[path], self._blind_for
            self._let_go(path)
        if len(self.doubted) > 1 and self._is_between_rounds(now):
            if self.are_quick:
                self._round_ends.add(max(self.doubted, key=self._time_of))
            return self.release(passed, is_one_round=True)
        if len(self.doubted) < 2 or self._is_waiting_in_vain(now):
            return self.release(passed, is_one_round=False)
        return Released(passed, blind_for)

    def release(self, others: Mapping[str, FileState | None], *, is_one_round: bool) -> Released:
        one_round = frozenset(self.doubted if is_one_round and self.are_quick else ())
        held, self.held, self.doubted = self.held, {}, set()
        self._overtaken.clear()
        return Released({**held, **others}, self._blind_for, one_round)

    @property
    def _blind_for(self) -> float:
        """Longer once a held version has been overwritten, since the detector will never see that."""
        return self._longest_gap * (_NEW_FOR_LOOKS if self._has_missed_a_write else 1)

    def _hold(self, changes: Mapping[str, FileState | None], now: float) -> dict[str, FileState | None]:
        """Returns the other changes."""
        written = {path: state for path, state in changes.items() if state and state.kind > Kind.LOOSE}
        if len(written) > _MOST_FILES:  # a dataset
            written = {path: state for path, state in written.items() if path in self._times or path in self.held}
        for path in changes.keys() - written.keys():
            self._let_go(path)
        self._has_missed_a_write |= any(path in self.doubted and not self.held[path].is_open for path in written)
        doubted = {path for path, state in written.items() if self._is_new(path, now) or self._is_quick(path, state)}
        if self.held or len(doubted) > 1:
            self.held |= written
            self.doubted |= doubted
        closed = [path for path, state in written.items() if not state.is_open]
        overwritten = [path for path in closed if path in self._times]
        for path in self.held:
            if path in written:
                self._overtaken.pop(path, None)
            elif overwritten:
                self._overtaken[path].update(overwritten[:_FEW_FILES])
        for path in closed:
            self._times.setdefault(path, deque(maxlen=_REMEMBERED_WRITES)).append(_changed_at(written[path]))
        if len(self._times) > _MOST_FILES:
            self._times = {path: times for path, times in self._times.items() if len(times) > 1}
        return {path: state for path, state in changes.items() if path not in self.held}

    def _let_go(self, path: str) -> None:
        self.held.pop(path, None)
        self.doubted.discard(path)
        self._overtaken.pop(path, None)

    def _is_new(self, path: str, now: float) -> bool:
        """Not a file that follows others of its shape, or names a step. Its next version would have another name."""
        may_be = len(self._first_seen) < _MOST_FILES and all(number.role != "step" for number in numbers_in(path))
        if may_be and self._shapes_first_seen.setdefault(shape_of(path), now) == now:
            self._first_seen.setdefault(path, now)
        return now - self._first_seen.get(path, -math.inf) <= _NEW_FOR_LOOKS * self._longest_gap

    def _is_quick(self, path: str, state: FileState) -> bool:
        times = sorted({*self._times.get(path, ()), _changed_at(state)})
        return any(later - earlier <= 2 * self._blind_for for earlier, later in pairwise(times))

    def _is_between_rounds(self, now: float) -> bool:
        times, ends = sorted(map(self._time_of, self.doubted)), set(map(self._time_of, self._round_ends & self.doubted))
        if any(self.held[path].is_open for path in self.doubted) or (ends and times[-1] not in ends):
            return False
        pause = min(max(later - earlier for earlier, later in pairwise(times)), _LONGEST_PAUSE_SECONDS)
        return now - times[-1] > pause + CLOCK_TICK_SECONDS

    def _is_waiting_in_vain(self, now: float) -> bool:
        if not self.are_quick:
            return now - self._unseen_since > _NEW_FOR_LOOKS * self._longest_gap
        return now - min(map(_changed_at, self.held.values())) > _LONGEST_WAIT_SECONDS

    def _time_of(self, path: str) -> float:
        return _changed_at(self.held[path])


def _changed_at(state: FileState) -> float:
    return state.stamp.changed_ns / 1e9
