"""Where a gang's replicas go."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

from trainshed_scheduler.planner.amounts import SLACK, Amounts, amounts_on
from trainshed_scheduler.planner.fitting import Request
from trainshed_scheduler.planner.gang import Gang, Group
from trainshed_scheduler.planner.passing import Passage, Reservation
from trainshed_scheduler.planner.room import Room

Spots = list[tuple[Room, Request, int]]  # so many replicas in each place
Candidates = Callable[[Request, Amounts | None], Iterable[Room]]  # nodes with room for one, the fullest first


def pack(
    gang: Gang, candidates: Candidates, passing: Sequence[Reservation] = (), within: Amounts | None = None
) -> Spots:
    """Room for all the replicas, or for none. It delays none of `passing`, and comes to no more than `within`."""
    if gang.size == 1 and not within:  # most jobs, so it pays to be quick
        request, passage = gang.groups[0][0], Passage(passing) if passing else None
        for room in candidates(request, None):
            if not passage or passage.admit(room, request, 1):
                return [(room, request, 1)]
        return []
    if len(gang.groups) == 1:
        return _fill(gang.groups, candidates, passing, within)
    if any(not _fill([group], candidates, passing, within) for group in gang.groups):
        return []
    return next(filter(None, (_fill(order, candidates, passing, within) for order in _orders(gang.groups))), [])


def _orders(groups: Sequence[Group]) -> Iterator[Sequence[Group]]:
    """Packing is greedy, so one role can take the only nodes that suit another. Each gets a turn to go first."""
    for line in (groups, groups[::-1]) if len(groups) > 2 else (groups,):
        yield from ([*line[first:], *line[:first]] for first in range(len(line)))


def _fill(
    groups: Sequence[Group], candidates: Candidates, passing: Sequence[Reservation], within: Amounts | None
) -> Spots:
    spots: Spots = []
    used: dict[str, Room] = {}  # what the roles so far have left of their nodes
    passage, budget = Passage(passing) if passing else None, dict(within) if within else None
    for request, missing in groups:
        rooms = candidates(request, budget)
        if used:
            rooms = chain(list(used.values()), (room for room in rooms if room.node.name not in used))
        for room in rooms:
            count = min(missing, room.slots(request)) if missing > 1 or used else 1
            if budget:
                count = min(count, _affordable(amounts_on(request, room.node), budget, count))
            while count and passage and not passage.admit(room, request, count):
                count -= 1
            if not count:
                continue
            spots.append((room, request, count))
            if budget:
                _spend(amounts_on(request, room.node), count, budget)
            if len(groups) > 1:
                used[room.node.name] = room.without(request, count)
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
