"""Where a waiting job stands, and when it should start."""

from collections.abc import Sequence
from dataclasses import replace

from trainshed_scheduler.planner import reasons
from trainshed_scheduler.planner.cluster_state import ClusterState, Wait
from trainshed_scheduler.planner.model import (
    Decision,
    Explanation,
    Preempt,
    Resume,
    Running,
    Snapshot,
    Start,
    Waiting,
    resumed,
    started,
)
from trainshed_scheduler.planner.plan import in_order, plan, run_pass
from trainshed_scheduler.planner.reservation import reserve

_MOST_WORK = 200_000  # jobs and nodes, over all the passes of one estimate


def explain(snapshot: Snapshot, now: float, job_id: str) -> Explanation:
    job = next(job for job in snapshot.waiting if job.job_id == job_id)
    position = [other.job_id for other in in_order(snapshot) if other.queue == job.queue].index(job_id) + 1
    state = run_pass(snapshot, now, focus=job_id)
    if (wait := state.waits.get(job_id)) is None:
        return Explanation(position, reasons.STARTS, [], now, None)
    if wait.stuck:
        until = "its owner is enabled" if job.owner in snapshot.disabled_users else "its queue or the nodes change"
        return Explanation(position, wait.reason, [], None, f"It cannot start until {until}.")
    return Explanation(position, wait.reason, _waits_for(job, wait, state), *_estimate(snapshot, now, job_id))


def carried_out(snapshot: Snapshot, decisions: Sequence[Decision], now: float) -> Snapshot:
    """The snapshot just after a pass's decisions are recorded. The victims are leaving, and have not gone yet."""
    starts = {each.job_id: each for each in decisions if isinstance(each, Start)}
    evictions = {each.job_id: each for each in decisions if isinstance(each, Preempt)}
    going_on = {each.job_id for each in decisions if isinstance(each, Resume)}
    claimants = {eviction.claimant for eviction in evictions.values()}
    running = [job._replace(leaving=True) if job.job_id in evictions else job for job in snapshot.running]
    running += [started(job, starts[job.job_id], now) for job in snapshot.waiting if job.job_id in starts]
    running += [resumed(each, now) for each in snapshot.suspended if each.job.job_id in going_on]
    waiting = [job._replace(reserved=True) if job.job_id in claimants else job for job in snapshot.waiting]
    return replace(
        snapshot,
        running=running,
        waiting=[job for job in waiting if job.job_id not in starts],
        suspended=[each for each in snapshot.suspended if each.job.job_id not in going_on | evictions.keys()],
    )


def _waits_for(job: Waiting, wait: Wait, state: ClusterState) -> list[str]:
    if wait.held_by is not None:
        return list(wait.held_by)
    if wait.limit and not wait.wants:
        holders = wait.limit.holders
    elif wait.claimed:
        holders = _on({free.node.name for free, _, _ in wait.claimed}, state.allocator.leaving)
    else:
        holders = _on(_nodes_in_the_way(job, state), [*state.allocator.leaving, *state.allocator.staying.values()])
    ahead = [wait.behind] if wait.behind else []
    return list(dict.fromkeys([*ahead, *(holder.job_id for holder in holders)]))


def _nodes_in_the_way(job: Waiting, state: ClusterState) -> set[str]:
    own = next((blocked.reservation for blocked in state.blocked if blocked.job is job), None)
    mine, at_present = own or reserve(state.options(job), state.allocator, state.now)[1], state.allocator.free
    claimed = mine.later.keys() & state.allocator.claimed_devices.keys()
    if not (request := mine.loose):
        return set(mine.later)
    # Where it fits already, nothing that runs is in its way.
    return claimed | {
        name for name, then in mine.later.items() if then.slots(request) > at_present[name].slots(request)
    }


def _on(nodes: set[str], jobs: list[Running]) -> list[Running]:
    return [job for job in jobs if any(placement.node in nodes for placement in job.placements)]


def _estimate(snapshot: Snapshot, now: float, job_id: str) -> tuple[float | None, str | None]:
    """Plan forward, as if every job ran to its time limit and no other were submitted."""
    work = 0
    while work < _MOST_WORK:
        work += len(snapshot.nodes) + len(snapshot.running) + len(snapshot.waiting) + 50
        decisions = plan(snapshot, now).decisions
        if any(isinstance(decision, Start) and decision.job_id == job_id for decision in decisions):
            return now, None
        snapshot = carried_out(snapshot, decisions, now)
        running, settling = snapshot.running, any(each.job.leaving for each in snapshot.suspended)
        ends = [now if job.leaving else job.ends_by for job in running]
        retries = [job.not_before for job in snapshot.waiting if job.not_before and job.not_before > now]
        if not (known := [end for end in ends if end is not None] + retries + [now] * settling):
            return None, "It waits for jobs that have no time limit." if running else "No job's end would let it start."
        now = max(now, min(known))
        snapshot = replace(
            snapshot,
            running=[job for job, end in zip(running, ends, strict=True) if end is None or end > now],
            suspended=[each._replace(job=each.job._replace(leaving=False)) for each in snapshot.suspended],
        )
    return None, "Too many jobs must end before it starts to tell when."
