import contextlib

from trainshed_runner.core.pace import Pace


def test_a_crowded_node_looks_less_often():
    pace = Pace()
    with contextlib.ExitStack() as replicas:
        replicas.enter_context(pace.running("first"))
        assert pace.pause(0.1) == pace.long_pause(0.1) == 0.1
        for number in range(199):
            replicas.enter_context(pace.running(str(number)))
        assert pace.pause(0.1) == 1 < pace.long_pause(0.1) < 2
    assert pace.pause(0.1) == 0.1
