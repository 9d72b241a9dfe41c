"""What queues and their users hold, against what they may hold."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

from trainshed_scheduler.planner.amounts import DEVICES, SLACK, Amounts, first_lacking, total_of
from trainshed_scheduler.planner.model import Queue, Running


class Hold(NamedTuple):
    """A reservation of quota, so that small jobs do not starve a large one of it."""

    job_id: str
    until: float  # a job that ends by then cannot delay it
    spare: dict[str, float]


@dataclass
class Limit:
    """A queue's quota, or the cap on one of its users."""

    queue: str
    is_cap: bool
    allowed: Amounts
    left: dict[str, float]  # below zero, it is borrowed
    holders: list[Running] = field(default_factory=list)
    holds: list[Hold] = field(default_factory=list)

    @cached_property
    def depends_on_the_node(self) -> bool:
        """Whether what a job takes of it is known only once the job is placed."""
        return any(resource not in (*DEVICES, "disk") for resource in self.allowed)

    def charge(self, need: Amounts, end: float) -> None:
        for resource in self.left:
            if quantity := need.get(resource):
                self.left[resource] -= quantity
                for hold in self.holds:
                    if end > hold.until:
                        hold.spare[resource] -= quantity

    def permits(self, need: Amounts, end: float) -> bool:
        return not first_lacking(need, self.left) and not self.hold_against(need, end)

    def shortfall(self, need: Amounts) -> tuple[bool, float]:
        """A sort key for choosing what to wait for: whether `need` could never be met, and how much is missing now."""
        missing = sum(max(0, need[resource] - left) for resource, left in self.left.items() if need.get(resource))
        return first_lacking(need, self.allowed) is not None, missing

    def entitles(self, need: Amounts) -> bool:
        """Whether the job would use its queue's own idle quota: of devices, or else in a queue that borrows nothing."""
        limited = [resource for resource in self.left if need.get(resource)]
        return bool(limited) and (min(self.left.values()) >= -SLACK or any(r.startswith(DEVICES) for r in limited))

    def hold_against(self, need: Amounts, end: float) -> Hold | None:
        for hold in self.holds:
            if end > hold.until and first_lacking(need, hold.spare):
                return hold
        return None

    def hold(self, job_id: str, need: Amounts, earliest: float) -> None:
        """Keep `need` from the time when time limits free it. If they never do, keep it from now on."""
        ends = [(end, job) for job in self.holders if (end := earliest if job.leaving else job.ends_by) is not None]
        left, until = dict(self.left), earliest
        for end, job in sorted(ends, key=itemgetter(0)):
            if end > until and not first_lacking(need, left):
                break
            until, freed = max(until, end), total_of(job.placements)
            for resource in left:
                left[resource] += freed.get(resource, 0)
        if first_lacking(need, left):
            left, until = self.left, earliest
        self.holds.append(Hold(job_id, until, {name: left[name] - need.get(name, 0) for name in left}))


class Quotas:
    def __init__(self, queues: Sequence[Queue], running: Sequence[Running]) -> None:
        self.queues = {queue.name: queue for queue in queues}
        self.of_queue = {
            queue.name: Limit(queue.name, False, queue.quota, dict(queue.quota)) for queue in queues if queue.quota
        }
        self.by_type = {queue.name for queue in queues if any("." in resource for resource in queue.quota)}
        self._limits: dict[tuple[str, str], list[Limit]] = {}
        if self.of_queue or any(queue.per_user for queue in queues):
            self._count(running)

    def queue(self, name: str) -> Queue:
        return self.queues.get(name) or Queue(name)

    def limits(self, queue: str, owner: str) -> Sequence[Limit]:
        """The user's cap and then the queue's quota, where there are any."""
        if (limits := self._limits.get((queue, owner))) is None:
            limits = self._limits[queue, owner] = []
            if cap := self.queue(queue).per_user:
                limits.append(Limit(queue, True, cap, dict(cap)))
            if quota := self.of_queue.get(queue):
                limits.append(quota)
        return limits

    def _count(self, running: Sequence[Running]) -> None:
        by_user: defaultdict[tuple[str, str], list[Running]] = defaultdict(list)
        for job in running:
            by_user[job.queue, job.owner].append(job)
        for (queue, owner), jobs in by_user.items():
            for limit in self.limits(queue, owner):
                limit.charge(total_of([placement for job in jobs for placement in job.placements]), math.inf)
                limit.holders += jobs

    def charge(self, job: Running) -> None:
        if limits := self.limits(job.queue, job.owner):
            held = total_of(job.placements)
            for limit in limits:
                limit.charge(held, math.inf if job.ends_by is None else job.ends_by)
                limit.holders.append(job)
