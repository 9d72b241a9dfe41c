"""How often replicas are checked: the more run on a node, the less often each.

A node could not run 1,000 jobs without this. The watchdog's check alone takes 0.3 ms, so ten a second for each job
would need three cores, and the runner's threads share one.
"""

import contextlib
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

_WATCHED_AT_FULL_PACE = 20
_ALARM_SECONDS = 0.1
_USUAL_SWITCH_SECONDS, _LONGEST_SWITCH_SECONDS = 0.005, 0.2


@dataclass
class _Alarm:
    state: Callable[[], object]
    seen: object


class Pace:
    def __init__(self) -> None:
        self._alarms: dict[int, _Alarm] = {}  # by the write end of its pipe
        self._lock = threading.Lock()
        self._is_watching = False

    def pause(self, usual: float) -> float:
        """The time between two checks that are `usual` seconds apart on a quiet node."""
        return usual * max(1, len(self._alarms) / _WATCHED_AT_FULL_PACE)

    def long_pause(self, usual: float) -> float:
        """For work that enforces no limit. It slows down more, so that a crowded node still serves live logs."""
        return usual * math.pow(self.pause(1), 1.25)

    @contextlib.contextmanager
    def running(self, state: Callable[[], object]) -> Iterator[int]:
        """Count a replica as running. The descriptor gets a byte when `state` changes, so a stop need not wait."""
        reader, writer = os.pipe()
        with self._lock:
            self._alarms[writer] = _Alarm(state, seen=state())
            if not self._is_watching:
                self._is_watching = True
                threading.Thread(target=self._watch_alarms, name="alarms", daemon=True).start()
        try:
            yield reader
        finally:
            with self._lock:
                del self._alarms[writer]
            os.close(writer)
            os.close(reader)

    def _watch_alarms(self) -> None:
        while True:
            time.sleep(_ALARM_SECONDS)
            # Each thread that waits for the interpreter wakes this often, and hundreds of them would do little else.
            sys.setswitchinterval(min(self.pause(_USUAL_SWITCH_SECONDS), _LONGEST_SWITCH_SECONDS))
            with self._lock:
                for writer, alarm in self._alarms.items():
                    if (state := alarm.state()) != alarm.seen:
                        alarm.seen = state
                        os.write(writer, b"!")
                if not self._alarms:
                    self._is_watching = False
                    return
