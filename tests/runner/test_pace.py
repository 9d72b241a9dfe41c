import contextlib
import os
import threading

from trainshed_runner.core.pace import Pace


def test_a_crowded_node_looks_less_often_but_still_hears_a_stop():
    pace, stop = Pace(), threading.Event()
    with contextlib.ExitStack() as replicas:
        bell = replicas.enter_context(pace.running(stop.is_set))
        assert pace.pause(0.1) == pace.long_pause(0.1) == 0.1
        for _ in range(199):
            replicas.enter_context(pace.running(bool))
        assert pace.pause(0.1) == 1 < pace.long_pause(0.1) < 2
        stop.set()
        assert os.read(bell, 1)
    assert pace.pause(0.1) == 0.1
