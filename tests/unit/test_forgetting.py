"""The bridge has a node delete the files of ended replicas in few calls."""

import asyncio

from trainshed_proto.errors import UnavailableError
from trainshed_scheduler.bridge.cluster import Cluster, Registration


class Runner:
    def __init__(self, *, takes_many):
        self.calls, self._takes_many = [], takes_many

    async def forget(self, *keys):
        self.calls.append(keys)
        await asyncio.sleep(0)
        if len(keys) > 1 and not self._takes_many:
            raise UnavailableError("TypeError")


def calls_to(runner, *rounds):
    async def forget():
        cluster = Cluster(Registration("local", None), None, None)
        cluster.runner = lambda _: runner
        for keys in rounds:
            await asyncio.gather(*(cluster.forget(key, "node") for key in keys))

    asyncio.run(forget())
    return runner.calls


def test_the_first_goes_at_once_and_those_that_end_meanwhile_go_together():
    assert calls_to(Runner(takes_many=True), "abc", "d") == [("a",), ("b", "c"), ("d",)]


def test_a_call_that_fails_keeps_no_later_one_back():
    assert calls_to(Runner(takes_many=False), "abc", "d")[-1] == ("d",)
