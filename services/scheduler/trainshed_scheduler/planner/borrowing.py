"""Queues lend their idle quota to the preemptible jobs of other queues."""

import heapq
from collections import deque
from collections.abc import Mapping, Sequence
from functools import cached_property

from trainshed_scheduler.planner import reasons
from trainshed_scheduler.planner.amounts import Amounts, first_lacking, summed
from trainshed_scheduler.planner.cluster_state import ClusterState, Wait
from trainshed_scheduler.planner.model import Waiting
from trainshed_scheduler.planner.options import Option
from trainshed_scheduler.planner.quotas import Limit, Quotas


class Lending:
    """How much each queue may borrow."""

    def __init__(self, quotas: Quotas, wanted: Mapping[str, Sequence[Amounts]]) -> None:
        """Quota that its owner's waiting jobs have `wanted` is not lent, since a borrower would only be evicted."""
        self._quotas = quotas
        self._lenders = [quota for quota in quotas.of_queue.values() if quotas.queue(quota.queue).lends]
        self._wanted = {
            (quota.queue, resource): sum(need.get(resource, 0) for need in wanted.get(quota.queue, ()))
            for quota in self._lenders
            for resource in quota.allowed
        }
        self._pooled = summed((quota.allowed, 1) for quota in quotas.of_queue.values())

    def available(self, borrower: Limit) -> Amounts:
        """The rest of a queue's own quota, with what it may borrow now."""
        return {resource: max(0, left) + self._idle(resource, borrower) for resource, left in borrower.left.items()}

    def at_best(self, borrower: Limit) -> Amounts:
        """The queue's quota, plus all that it could borrow if the other queues were idle."""
        others = [quota for quota in self._lenders if quota is not borrower]
        return {r: own + sum(quota.allowed.get(r, 0) for quota in others) for r, own in borrower.allowed.items()}

    def share(self, borrower: Limit) -> float:
        """How much a queue has borrowed, of the resource of which it has borrowed the largest part."""
        return max(max(0, -left) / (self._pooled[resource] or 1) for resource, left in borrower.left.items())

    def _idle(self, resource: str, borrower: Limit) -> float:
        lent = sum(
            max(0, quota.left.get(resource, 0) - self._wanted.get((quota.queue, resource), 0))
            for quota in self._lenders
            if quota is not borrower
        )
        borrowed = sum(max(0, -quota.left.get(resource, 0)) for quota in self._quotas.of_queue.values())
        return max(0, lent - borrowed)


class Borrowing:
    """Starts the preemptible jobs that their own queue's quota holds back, on what other queues lend."""

    def __init__(self, state: ClusterState, lending: Lending, lines: Mapping[str, deque[Waiting]]) -> None:
        self._state, self._lending, self._lines = state, lending, lines

    def run(self) -> None:
        """The queue that has borrowed least goes next. A job that has to wait keeps those behind it off its nodes."""
        quotas, waits = self._state.quotas.of_queue, self._state.waits
        queues = [self._heap_entry(quotas[queue]) for queue in self._lines]
        heapq.heapify(queues)
        while queues:
            queue = heapq.heappop(queues)[-1]
            job = self._lines[queue].popleft()
            if wait := self._borrow(job, quotas[queue]):
                waits[job.job_id] = wait
                if not wait.stuck and not (wait.limit and wait.limit.is_cap):
                    self._line_up_behind(job, quotas[queue])
            else:
                del waits[job.job_id]
            if self._lines[queue]:
                heapq.heappush(queues, self._heap_entry(quotas[queue]))

    def _heap_entry(self, quota: Limit) -> tuple[float, int, int, str]:
        job = self._lines[quota.queue][0]
        return self._lending.share(quota), -job.priority, job.position, quota.queue

    def _line_up_behind(self, first: Waiting, quota: Limit) -> None:
        state, line = self._state, self._lines[first.queue]
        kinds = frozenset().union(*(option.kinds for option in state.options(first)))
        for _ in range(len(line)):
            job = line.popleft()
            if any(kinds.isdisjoint(option.kinds) for option in state.options(job)):
                line.append(job)
            elif state.waits[job.job_id].stuck:
                state.waits[job.job_id] = Wait(reasons.in_line(job), behind=first.job_id, limit=quota)

    def _borrow(self, job: Waiting, quota: Limit) -> Wait | None:
        at_best, own_wait, waits = self._lending.at_best(quota), self._state.waits[job.job_id], []
        for option in self._state.options(job):
            if resource := first_lacking(option.need, at_best):
                if own_wait.stuck:
                    own_wait = own_wait._replace(
                        reason=reasons.never_enough_lent(quota, resource, option.need, at_best)
                    )
            elif wait := self._borrow_for(job, option, quota):
                waits.append(wait)
            else:
                return None
        return waits[0] if waits and not own_wait.wants else own_wait

    def _borrow_for(self, job: Waiting, option: Option, quota: Limit) -> Wait | None:
        state, need, available = self._state, option.need, self._lending.available(quota)
        limits = state.quotas.limits(job.queue, job.owner)
        for cap in limits[:-1]:
            if resource := first_lacking(need, cap.left):
                return Wait(reasons.over_limit(cap, resource, need, in_detail=True), limit=cap)
        if resource := first_lacking(need, available):
            return Wait(reasons.too_little_lent(quota, resource, need, available), limit=quota)
        # Borrowing adds to what its queue holds, which a job ahead of it may be waiting to see fall.
        for limit in limits:
            if (hold := limit.hold_against(need, state.end(job))) and self._is_ahead(hold.job_id, job):
                return Wait(reasons.limit_reserved(limit, job), behind=hold.job_id, limit=limit)
        if not (spots := state.find(job, option.gang, within=available)):
            return Wait(state.why_no_capacity(job, [option]), state.ahead_of(option))
        for limit in limits:
            limit.holds = [hold for hold in limit.holds if hold.job_id != job.job_id]
        state.blocked = [blocked for blocked in state.blocked if blocked.job is not job]
        state.start(
            job, option.gang, spots, borrowed=first_lacking(state.allocator.total(spots), quota.left) is not None
        )
        return None

    def _is_ahead(self, job_id: str, job: Waiting) -> bool:
        return self._ranks[job_id] < self._ranks[job.job_id]

    @cached_property
    def _ranks(self) -> dict[str, int]:
        return {job_id: rank for rank, job_id in enumerate(self._state.waits)}
