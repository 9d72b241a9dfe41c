"""Which replicas are given up when their node is lost, and which wait for it."""

import pytest

from tests.fake_bridge import World, assignment
from trainshed_scheduler.bridge.losses import why_given_up
from trainshed_scheduler.bridge.records import Standing

WRITES = {"mounts": {"/mnt/shared": {"storage": "nas", "read_only": False}}}
READS = {"mounts": {"/mnt/shared": {"storage": "nas"}}}
RUNNING, PREEMPTED, STOPPED = Standing("running"), Standing("stopping", "preempted"), Standing("stopping", "stopped")


def is_given_up(standing, *, is_lost=True, has_room=True, fenced=False, **job):
    cluster, attempt = World().cluster, assignment(**job)
    cluster.is_roomy = has_room
    cluster.lost |= {"n0"} if is_lost else set()
    launch = attempt.replicas[0][0].model_copy(update={"fenced": fenced})
    return bool(why_given_up(launch, attempt, standing, cluster, is_ending=standing.state == "stopping"))


@pytest.mark.parametrize(
    ("standing", "case", "expected"),
    [
        (RUNNING, {}, False),
        (RUNNING, {"replaceable": True}, True),
        (RUNNING, {"replaceable": True, "is_lost": False}, False),
        (RUNNING, {"replaceable": True, "has_room": False}, False),
        (STOPPED, {"replaceable": True, "has_room": False}, True),
        (STOPPED, {}, False),
        (PREEMPTED, READS, True),
        (PREEMPTED, WRITES, False),
        (Standing("stopping", "hang"), WRITES, False),
    ],
)
def test_a_replica_is_given_up_only_for_another_attempt_that_cannot_meet_it(standing, case, expected):
    assert is_given_up(standing, **case) == expected


def test_removing_a_node_still_waits_until_a_fenced_replica_is_frozen():
    removed = RUNNING._replace(abandoned={"n0": "It was removed."})
    assert is_given_up(removed, is_lost=False)
    assert [is_given_up(removed, is_lost=is_lost, fenced=True) for is_lost in (False, True)] == [False, True]
    assert is_given_up(STOPPED._replace(abandoned=removed.abandoned), is_lost=False, fenced=True)
