"""Where a gang's replicas go."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

from trainshed_scheduler.planner.amounts import SLACK, Amounts, amounts_on
from trainshed_scheduler.planner.backfill import Backfill, Reservation
from trainshed_scheduler.planner.capacity import FreeCapacity
from trainshed_scheduler.planner.request import Gang, Group, Request

Spots = list[tuple[FreeCapacity, Request, int]]  # a node, a request, and how many such replicas go there
Candidates = Callable[[Request, Amounts | None], Iterable[FreeCapacity]]  # nodes that fit one, the fullest first


def pack(
    gang: Gang, candidates: Candidates, reservations: Sequence[Reservation] = (), within: Amounts | None = None
) -> Spots:
    """Find spots for all of the replicas, or for none. They delay no reservation, and take no more than `within`."""
    if gang.size == 1 and not within:  # most jobs, so it pays to be quick
        request, backfill = gang.groups[0][0], Backfill(reservations) if reservations else None
        for free in candidates(request, None):
            if not backfill or backfill.admit(free, request, 1):
                return [(free, request, 1)]
        return []
    if len(gang.groups) == 1:
        return _fill(gang.groups, candidates, reservations, within)
    if any(not _fill([group], candidates, reservations, within) for group in gang.groups):
        return []
    return next(filter(None, (_fill(order, candidates, reservations, within) for order in _orders(gang.groups))), [])


def _orders(groups: Sequence[Group]) -> Iterator[Sequence[Group]]:
    """Packing is greedy, so one role can take the only nodes that suit another. So each role goes first once."""
    for line in (groups, groups[::-1]) if len(groups) > 2 else (groups,):
        yield from ([*line[first:], *line[:first]] for first in range(len(line)))


def _fill(
    groups: Sequence[Group], candidates: Candidates, reservations: Sequence[Reservation], within: Amounts | None
) -> Spots:
    spots: Spots = []
    used: dict[str, FreeCapacity] = {}  # what the roles so far have left of their nodes
    backfill, budget = Backfill(reservations) if reservations else None, dict(within) if within else None
    for request, missing in groups:
        nodes = candidates(request, budget)
        if used:
            nodes = chain(list(used.values()), (free for free in nodes if free.node.name not in used))
        for free in nodes:
            count = min(missing, free.slots(request)) if missing > 1 or used else 1
            if budget:
                count = min(count, _affordable(amounts_on(request, free.node), budget, count))
            while count and backfill and not backfill.admit(free, request, count):
                count -= 1
            if not count:
                continue
            spots.append((free, request, count))
            if budget:
                _spend(amounts_on(request, free.node), count, budget)
            if len(groups) > 1:
                used[free.node.name] = free.without(request, count)
            if not (missing := missing - count):
                break
        else:
            return []
    return spots


def _affordable(each: Amounts, budget: Amounts, most: int) -> int:
    counts = (int((left + SLACK) / each[resource]) for resource, left in budget.items() if each.get(resource))
    return max(0, min(counts, default=most))


def _spend(each: Amounts, count: int, budget: dict[str, float]) -> None:
    for resource in budget:
        budget[resource] -= each.get(resource, 0) * count
