"""The work that is given to every scheduler, Trainshed included."""

import json
import random
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SLOTS, JOBS, SUBMITTERS, ROUNDS = 16, 200, 4, 5
PRINT_THE_TIME = "date +%s.%N"
_WARM_UPS, _STARTS = 3, 21


def seconds_to_start(run: Callable[[str], str]) -> float:
    """`run` submits a command, waits for its end, and returns what it printed."""
    delays, pauses = [], random.Random(0)
    for _ in range(_WARM_UPS + _STARTS):
        time.sleep(pauses.uniform(0.2, 1.2))  # so as to fall into no scheduler's rhythm
        submitted = time.time()
        delays.append(float(run(PRINT_THE_TIME)) - submitted)
    return statistics.median(delays[_WARM_UPS:])


def jobs_per_second(submit: Callable[[str], object], is_busy: Callable[[], bool]) -> float:
    """The median of some rounds, each from its first submission until the scheduler says that all have ended."""
    rates = []
    for _ in range(ROUNDS):
        began = time.monotonic()
        with ThreadPoolExecutor(SUBMITTERS) as submitters:
            list(submitters.map(submit, ["true"] * JOBS))
        while is_busy():
            time.sleep(0.1)
        rates.append(JOBS / (time.monotonic() - began))
    return statistics.median(rates)


def wait_until(condition: Callable[[], object], seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition} did not come true.")
        time.sleep(0.1)


def hand_in(**figures: object) -> None:
    Path("figures.json").write_text(json.dumps(figures))
