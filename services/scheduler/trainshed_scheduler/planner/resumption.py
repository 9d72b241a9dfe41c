"""Lets suspended jobs go on, each on the devices that it had."""

from trainshed_proto.launch import Allocation, NodeCapacity
from trainshed_scheduler.planner.allocator import Allocator
from trainshed_scheduler.planner.amounts import first_lacking, total_of
from trainshed_scheduler.planner.borrowing import Lending
from trainshed_scheduler.planner.cluster_state import ClusterState
from trainshed_scheduler.planner.model import Preempt, Resume, Suspended, resumed
from trainshed_scheduler.planner.suspension import first_claims, given_up


def resume_suspended(state: ClusterState, lending: Lending | None) -> None:
    """Resume the suspended jobs that fit. Without `lending`, they must fit in their own queue's quota."""
    if not state.suspended:
        return
    evicted = {decision.job_id for decision in state.decisions if isinstance(decision, Preempt)}
    still = [each for each in state.suspended if each.job.job_id in evicted or not _resume(each, state, lending)]
    if len(still) < len(state.suspended):
        state.allocator.claimed_devices.clear()
        state.suspended, state.first_claims = still, first_claims(still, state.allocator)


def _resume(suspended: Suspended, state: ClusterState, lending: Lending | None) -> bool:
    job, node = given_up(resumed(suspended, state.now)), suspended.node
    if job.leaving or state.quotas.queue(job.queue).paused:
        return False
    need, borrowed = total_of(job.placements), False
    for limit in state.quotas.limits(job.queue, job.owner):
        if first_lacking(need, limit.left):
            if limit.is_cap or not lending or first_lacking(need, lending.available(limit)):
                return False
            borrowed = True
    # A node that takes no new jobs still lets its own finish.
    allocator, allocation = state.allocator, job.placements[0].allocation
    if node.name not in allocator.free:
        allocator = Allocator([node], [*allocator.staying.values(), *allocator.leaving], ())
    if not _is_free(allocation, node, allocator):
        return False
    allocator.hold(node.name, allocation)
    state.count_in(job)
    state.decisions.append(Resume(job.job_id, borrowed))
    return True


def _is_free(allocation: Allocation, node: NodeCapacity, allocator: Allocator) -> bool:
    free, devices = allocator.free[node.name], set(allocation.gpus or allocation.npus)
    in_the_way = devices.intersection(allocator.busy_devices[node.name])
    if allocation.share < 1:
        in_the_way -= free.shares.keys()
    left = free.copy()
    left.shift(allocation, -1)
    return not in_the_way and not left.is_overdrawn_since(free)
