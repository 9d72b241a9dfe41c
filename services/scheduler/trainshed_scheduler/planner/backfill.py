"""Backfill: capacity is reserved for a blocked job, and others may pass it only if they cannot delay it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from trainshed_scheduler.planner.amounts import Placement
from trainshed_scheduler.planner.capacity import FreeCapacity
from trainshed_scheduler.planner.request import Request


@dataclass(eq=False)
class Reservation:
    """Capacity that is kept for a job, in one of two ways.

    With `loose`, the job's replicas are alike and may go on any of the nodes, so long as enough slots remain.
    Without it, their nodes are chosen, and what they need is taken out of `later` already.
    """

    until: float  # a job that ends by then cannot delay it
    later: dict[str, FreeCapacity]  # the nodes that it counts on, as they will be then
    loose: Request | None = None
    spare: float = 0  # the slots there that it does not need

    def cost(self, before: FreeCapacity, after: FreeCapacity) -> float:
        """How many of the reservation's slots are lost when one of its nodes goes from `before` to `after`."""
        if self.loose:
            return before.slots(self.loose) - after.slots(self.loose)
        return math.inf if after.is_overdrawn_since(before) else 0

    def admit(self, placements: Iterable[Placement]) -> None:
        """Subtract placements that will still be running when the reservation is due."""
        for name, allocation, _ in placements:
            if before := self.later.get(name):
                after = self.later[name] = before.copy()
                after.shift(allocation, -1)
                if self.loose:
                    self.spare -= self.cost(before, after)


class Backfill:
    """One job's try at passing the reservations. It changes none of them."""

    def __init__(self, reservations: Sequence[Reservation]) -> None:
        self._reservations = reservations
        self._later: dict[tuple[Reservation, str], FreeCapacity] = {}
        self._spent: dict[Reservation, float] = {}

    def admit(self, free: FreeCapacity, request: Request, replicas: int) -> bool:
        """Add the replicas to this try, unless they would delay a reservation. Returns whether they were added."""
        name, changes = free.node.name, []
        for reservation in self._reservations:
            if before := reservation.later.get(name):
                before = self._later.get((reservation, name), before)
                after = before.without(request, replicas, free.devices_to_share(request, replicas))
                spent = self._spent.get(reservation, 0) + reservation.cost(before, after)
                if spent > reservation.spare:
                    return False
                changes.append((reservation, after, spent))
        for reservation, after, spent in changes:
            self._later[reservation, name], self._spent[reservation] = after, spent
        return True
