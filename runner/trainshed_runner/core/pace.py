"""How often replicas are looked at. On a crowded node they take turns: thousands of busy threads would starve all."""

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
        self._alarms: dict[int, _Alarm] = {}  # by the descriptor that rings it
        self._lock = threading.Lock()
        self._is_ringing = False

    def pause(self, usual: float) -> float:
        return usual * max(1, len(self._alarms) / _WATCHED_AT_FULL_PACE)

    def long_pause(self, usual: float) -> float:
        """For what guards no limit. Among hundreds of replicas, it would keep the node from answering for its logs."""
        return usual * math.pow(self.pause(1), 1.25)

    @contextlib.contextmanager
    def running(self, state: Callable[[], object]) -> Iterator[int]:
        """Counts a replica. For what cannot wait for its turn, the descriptor gets a byte when `state` changes."""
        bell, rope = os.pipe()
        with self._lock:
            self._alarms[rope] = _Alarm(state, seen=state())
            if not self._is_ringing:
                self._is_ringing = True
                threading.Thread(target=self._ring, name="alarms", daemon=True).start()
        try:
            yield bell
        finally:
            with self._lock:
                del self._alarms[rope]
            os.close(rope)
            os.close(bell)

    def _ring(self) -> None:
        while True:
            time.sleep(_ALARM_SECONDS)
            # Each thread that waits for the interpreter wakes this often, and hundreds of them would do little else.
            sys.setswitchinterval(min(self.pause(_USUAL_SWITCH_SECONDS), _LONGEST_SWITCH_SECONDS))
            with self._lock:
                for rope, alarm in self._alarms.items():
                    if (state := alarm.state()) != alarm.seen:
                        alarm.seen = state
                        os.write(rope, b"!")
                if not self._alarms:
                    self._is_ringing = False
                    return
