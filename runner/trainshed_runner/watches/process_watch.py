"""Tells a process that a job has lost from one that ended as planned. It is pure: `processes.py` reads them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Seen:
    """A process, at one look."""

    pid: int
    parent: int
    age: float
    label: str = ""
    is_python: bool = True
    is_loader: bool = False  # it says so itself, as PyTorch's workers do
    is_child_of_multiprocessing: bool = False
    is_zombie: bool = False


@dataclass
class _Known:
    seen: Seen
    born: float
    last_seen: float
    missed_at: float | None = None
    is_successor: bool = False
    outlasts_workers: bool = False  # it has outlived siblings before, so a new sibling is no successor to it


class ProcessWatch:
    """A Python process that has run for the settling time is missed when it goes.

    It is not lost if another took its place, as the next stage of a script or the next epoch's worker does, or if it
    left with a pool that its parent closed.
    """

    def __init__(self, settling: float) -> None:
        self._settling = settling
        # A successor has this long to appear, and must then live for as long.
        self._grace = min(max(settling / 12, 1.5), 300)
        self._known: dict[int, _Known] = {}

    def look(self, processes: Sequence[Seen], now: float) -> list[Seen]:
        """Returns the processes that are lost, each once."""
        living = {each.pid: each for each in processes if not each.is_zombie}
        for pid, seen in living.items():
            known = self._known.get(pid)
            if known is None or known.missed_at is not None:
                known = self._known[pid] = _Known(seen, now - seen.age, now)
            # One that is just exiting shows no program, and must not cease to count for that.
            known.seen, known.last_seen = seen if seen.is_python else known.seen, now
        for pid, known in list(self._known.items()):
            if pid not in living and known.missed_at is None:
                known.missed_at = now
                if not known.seen.is_python or known.seen.is_loader or now - known.born < self._settling:
                    self._note_short_lived(self._known.pop(pid))
        self._excuse({each.pid for each in processes if each.is_zombie}, now)
        overdue = [pid for pid, known in self._missing().items() if now - (known.missed_at or 0) >= 2 * self._grace]
        return [self._known.pop(pid).seen for pid in overdue]

    def _note_short_lived(self, gone: _Known) -> None:
        if gone.seen.is_python and gone.last_seen - gone.born >= self._grace:
            for other in self._known.values():
                is_older = other.missed_at is None and other.born < gone.born - self._grace
                other.outlasts_workers |= is_older and other.seen.parent == gone.seen.parent

    def _missing(self) -> dict[int, _Known]:
        return {pid: known for pid, known in self._known.items() if known.missed_at is not None}

    def _excuse(self, zombies: set[int], now: float) -> None:
        missing = self._missing()
        joined = {pid for pid, known in missing.items() if known.seen.is_child_of_multiprocessing} - zombies
        pools = Counter(missing[pid].seen.parent for pid in joined)
        for pid, known in missing.items():
            parent = known.seen.parent
            left_with_its_pool = pid in joined and pools[parent] > 1
            if parent in missing or left_with_its_pool or self._is_replaced(known, now):  # or the parent is reported
                del self._known[pid]

    def _is_replaced(self, gone: _Known, now: float) -> bool:
        for other in () if gone.outlasts_workers else self._known.values():
            is_new = other.born >= gone.last_seen - self._grace and not other.is_successor
            has_lasted = other.missed_at is None and now - max(other.born, gone.last_seen) >= self._grace
            if other.seen.parent == gone.seen.parent and is_new and has_lasted and not other.seen.is_loader:
                other.is_successor = True
                return True
        return False
