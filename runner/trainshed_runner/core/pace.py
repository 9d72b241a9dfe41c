"""How often the runner looks at its replicas' files and load: the more run on a node, the less often at each.

A node could not run 1,000 jobs without this, since the runner's threads share one core.
"""

import contextlib
import math
import sys
from collections.abc import Iterator

from trainshed_shared.processes import slowdown_among

_USUAL_SWITCH_SECONDS, _LONGEST_SWITCH_SECONDS = 0.005, 0.2


class Pace:
    def __init__(self) -> None:
        self._running: set[str] = set()

    def pause(self, usual: float) -> float:
        """The time between two looks that are `usual` seconds apart on a quiet node."""
        return usual * slowdown_among(len(self._running))

    def long_pause(self, usual: float) -> float:
        """For work that guards no checkpoint. It slows down more, so that a crowded node still serves live logs."""
        return usual * math.pow(self.pause(1), 1.25)

    @contextlib.contextmanager
    def running(self, key: str) -> Iterator[None]:
        self._running.add(key)
        self._set_switch_interval()
        try:
            yield
        finally:
            self._running.remove(key)
            self._set_switch_interval()

    def _set_switch_interval(self) -> None:
        """Each thread that waits for the interpreter wakes this often, and hundreds of them would do little else."""
        sys.setswitchinterval(min(self.pause(_USUAL_SWITCH_SECONDS), _LONGEST_SWITCH_SECONDS))
