import subprocess

import psutil

from tests.harness import eventually
from trainshed_runner.owner.signals import Freezer
from trainshed_shared.processes import descendants_of, send_signal


def test_it_wakes_only_what_it_froze_and_its_clock_stands_still():
    with subprocess.Popen(["sh", "-c", "sleep 600 & sleep 600 & wait"]) as shell:
        root = psutil.Process(shell.pid)
        busy, paused = eventually(lambda: len(found := descendants_of(root)) == 2 and found)
        try:
            paused.suspend()
            eventually(lambda: paused.status() == psutil.STATUS_STOPPED)
            freezer = Freezer(root)
            freezer.freeze(10)
            eventually(lambda: busy.status() == psutil.STATUS_STOPPED)
            freezer.freeze(20)
            assert freezer.waking_time(25) == 10
            freezer.thaw(30)
            eventually(lambda: busy.status() != psutil.STATUS_STOPPED)
            assert (paused.status(), freezer.waking_time(31)) == (psutil.STATUS_STOPPED, 11)
        finally:
            send_signal([busy, paused], 9)
