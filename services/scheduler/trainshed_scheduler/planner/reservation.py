"""Chooses the capacity to reserve for a blocked job."""

from collections import Counter
from collections.abc import Sequence
from operator import itemgetter

from trainshed_scheduler.planner.allocator import Allocator
from trainshed_scheduler.planner.amounts import SLACK
from trainshed_scheduler.planner.backfill import Reservation
from trainshed_scheduler.planner.capacity import FreeCapacity
from trainshed_scheduler.planner.options import Option
from trainshed_scheduler.planner.packing import Spots, pack
from trainshed_scheduler.planner.projection import Projection
from trainshed_scheduler.planner.request import Gang


def reserve(options: Sequence[Option], allocator: Allocator, now: float) -> tuple[Option, Reservation]:
    """Reserve for the option that time limits would let start first, or else for the one that lacks least."""
    if timed := [(option, found) for option in options if (found := _by_time_limits(option.gang, allocator, now))]:
        return min(timed, key=lambda pair: pair[1].until)
    nearest = [(option, _left_by(_nearest_spots(option.gang, allocator), allocator)) for option in options]
    option, later = min(
        nearest, key=lambda pair: [sum(gaps) for gaps in zip(*map(_gap, pair[1].values()), strict=True)]
    )
    # It waits for jobs that may end at any time, so nothing may take what it lacks there.
    for free in later.values():
        if free.devices < 0:
            free.close_shared_devices()
    return option, Reservation(now, later)


def _by_time_limits(gang: Gang, allocator: Allocator, now: float) -> Reservation | None:
    """The first moment at which time limits alone free enough."""
    suitable = _suitable(gang, allocator)
    projection, until = Projection(gang, allocator, suitable, closed=allocator.free.keys() - suitable), now
    ends = [(other.ends_by, other) for other in allocator.staying.values() if other.ends_by is not None]
    for end, other in sorted(ends, key=itemgetter(0)):
        if end > until:
            if projection.holds():
                break
            until = end
        projection.shift(other, 1)
    if not projection.holds():
        return None
    if len(gang.groups) > 1:
        spots = projection.spots()  # a later spot on a node starts from what the earlier ones left
        return Reservation(until, {free.node.name: free.without(request, count) for free, request, count in spots})
    [(request, _)] = gang.groups
    later = {free.node.name: free for free in projection.nodes_that_fit(request)}
    return Reservation(until, later, request, spare=projection.surplus[0])


def _nearest_spots(gang: Gang, allocator: Allocator) -> Spots:
    spots: Spots = []
    empty = {name: FreeCapacity.empty(allocator.free[name].node) for name in _suitable(gang, allocator)}
    soon = {name: allocator.soon(name) for name in empty}
    for request, replicas in gang.groups:
        gaps = [
            (_gap(soon[name].without(request, count)), count, name)
            for name, free in empty.items()
            for count in range(1, min(replicas, free.slots(request)) + 1)
        ]
        if len(gaps) < replicas:  # the roles before it took the nodes that suit it
            return pack(gang, allocator.index.emptied)
        for name, count in Counter(name for *_, name in sorted(gaps)[:replicas]).items():
            spots.append((soon[name], request, count))
            soon[name], empty[name] = soon[name].without(request, count), empty[name].without(request, count)
    return spots


def _left_by(spots: Spots, allocator: Allocator) -> dict[str, FreeCapacity]:
    later: dict[str, FreeCapacity] = {}
    for free, request, replicas in spots:
        name = free.node.name
        later[name] = (later.get(name) or allocator.soon(name)).without(request, replicas)
    return later


def _gap(left: FreeCapacity) -> tuple[float, ...]:
    return max(0, -left.devices), max(0, -left.cpu - SLACK), max(0, -left.memory), max(0, -left.disk)


def _suitable(gang: Gang, allocator: Allocator) -> dict[str, FreeCapacity]:
    fits = (fit for request, _ in gang.groups for fit in allocator.index.fits(request).values())
    return {free.node.name: free for fit in fits for free in fit.nodes}
