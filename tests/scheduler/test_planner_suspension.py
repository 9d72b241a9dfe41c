"""What the planner makes of jobs that can be suspended, and of those that are."""

from dataclasses import replace

from trainshed_proto.launch import Allocation, NodeCapacity
from trainshed_proto.limits import GIB
from trainshed_scheduler.planner.amounts import Placement
from trainshed_scheduler.planner.model import Preempt, Queue, Resume, Running, Snapshot, Suspended, Waiting
from trainshed_scheduler.planner.plan import plan
from trainshed_scheduler.planner.request import Request, gang_of

NOW = 1000
NODE = NodeCapacity(name="a", cpu=8, memory=8 * GIB, gpu=2)
QUEUES = [Queue("default"), Queue("red", {"gpu": 2}), Queue("blue", {"gpu": 0})]


def holder(job_id, gpus, queue="blue", saved_at=0, **more):
    placement = Placement("a", Allocation(cpu=1, memory=2 * GIB, gpus=gpus))
    return Running(job_id, queue, "ann", 4, 0, [placement], saved_at, preemptible=queue == "blue", **more)


def waiting(queue, gpus=1, memory=1, **more):
    return Waiting("new", queue, "ann", 9, 1, gang_of((Request(1, memory * GIB, gpus), 1)), **more)


def decide(running=(), jobs=(), suspended=(), queues=QUEUES):
    return plan(Snapshot([NODE], queues, running, jobs, [Suspended(job, NODE) for job in suspended]), NOW)


def test_a_job_that_can_be_suspended_loses_least():
    running = [holder("just saved", [0], saved_at=NOW - 1), holder("old", [1], suspends=True)]
    assert decide(running, [waiting("red")]).decisions == [Preempt("old", "new", suspend=True)]


def test_it_is_stopped_if_the_claimant_needs_its_memory_too():
    running = [holder("old", [0], suspends=True), holder("young", [1], saved_at=NOW - 1, suspends=True)]
    decisions = decide(running, [waiting("red", 2, memory=6)]).decisions
    assert set(decisions) == {Preempt("old", "new", suspend=True), Preempt("young", "new")}


def test_the_memory_that_it_keeps_is_counted_and_only_an_owner_takes_it():
    running, suspended = [holder("owner", [0], "red")], [holder("frozen", [0])]
    assert "the most free is 4 GiB" in decide(running, [waiting("default", memory=5)], suspended).reasons["new"]
    assert decide(running, [waiting("red", memory=5)], suspended).decisions == [Preempt("frozen", "new")]


def test_it_goes_on_before_other_borrowers_but_after_the_owner():
    suspended = [holder("frozen", [0, 1])]
    assert decide([], [waiting("blue", preemptible=True)], suspended).decisions == [Resume("frozen", borrowed=True)]
    assert [decision.job_id for decision in decide([], [waiting("red")], suspended).decisions] == ["new"]


def test_its_devices_are_kept_for_it_while_it_waits_for_the_rest():
    result = decide([holder("owner", [0], "red")], [waiting("default")], [holder("frozen", [0, 1])])
    assert not result.decisions
    assert result.reasons["new"].endswith("A suspended job has first claim on the free room.")


def test_an_owner_takes_other_devices_if_there_are_any():
    start, resume = decide([], [waiting("red")], [holder("frozen", [0])]).decisions
    assert (start.placements[0].allocation.gpus, resume) == ([1], Resume("frozen", borrowed=True))


def test_it_needs_quota_to_go_on_but_no_open_node():
    suspended = [holder("frozen", [0])]
    assert decide(suspended=suspended, queues=[replace(QUEUES[1], lends=False), QUEUES[2]]).decisions == []
    cordoned = Snapshot([], QUEUES, [], [], [Suspended(suspended[0], NODE)])
    assert plan(cordoned, NOW).decisions == [Resume("frozen", borrowed=True)]
    assert plan(replace(cordoned, running=[holder("owner", [0], "red")]), NOW).decisions == []
