"""Placement groups, which hold replicas' resources against a Ray cluster's other users."""

import asyncio
import logging

from ray.exceptions import RayError
from ray.util.placement_group import (
    PlacementGroup,
    get_placement_group,
    placement_group,
    placement_group_table,
    remove_placement_group,
)

from trainshed_proto.errors import UnavailableError
from trainshed_proto.launch import NODE_LABEL, Allocation
from trainshed_proto.resources import DEFAULT_CLUSTER
from trainshed_runner.ray_cluster.head import RayMember
from trainshed_scheduler.bridge.members import name_of
from trainshed_shared.loops import wait_for

log = logging.getLogger(__name__)

_PREFIX = "trainshed:"
_UNRESERVED_SECONDS = 2


class Reservations:
    """On the stack's own nodes nobody competes, so a replica starts first, and one that ends at once needs no group."""

    def __init__(self, cluster: str) -> None:
        self._is_the_stacks_own = cluster == DEFAULT_CLUSTER
        self._groups: dict[str, PlacementGroup] = {}
        self._following: dict[str, tuple[asyncio.Event, asyncio.Task[None]]] = {}

    async def reserve(self, key: str, member: RayMember, allocation: Allocation) -> None:
        def make_and_await() -> bool:
            return self._make(key, member, allocation).wait(timeout_seconds=1)

        if not (self._is_the_stacks_own and NODE_LABEL in member.labels):
            if not await asyncio.to_thread(make_and_await):
                raise UnavailableError(f"Ray has not reserved the resources on node {name_of(member)}.")
        elif key not in self._following:
            released = asyncio.Event()
            self._following[key] = released, asyncio.create_task(self._make_later(key, member, allocation, released))

    async def release(self, key: str) -> None:
        def remove() -> None:
            if group := self._groups.pop(key, None) or _find(key):
                remove_placement_group(group)

        if following := self._following.pop(key, None):
            released, making = following
            released.set()
            await making
            if key not in self._groups:  # one that an earlier bridge made is swept once the attempt has ended
                return
        await asyncio.to_thread(remove)

    async def keys(self) -> list[str]:
        groups = (await asyncio.to_thread(placement_group_table)).values()
        names = (group["name"] for group in groups if group["state"] != "REMOVED")
        return [name.removeprefix(_PREFIX) for name in names if name.startswith(_PREFIX)]

    async def _make_later(self, key: str, member: RayMember, allocation: Allocation, released: asyncio.Event) -> None:
        if not await wait_for(released, _UNRESERVED_SECONDS):
            try:
                await asyncio.to_thread(self._make, key, member, allocation)
            except RayError as error:
                log.warning("Ray holds nothing for %s: %s", key, error)

    def _make(self, key: str, member: RayMember, allocation: Allocation) -> PlacementGroup:
        bundle = {"CPU": allocation.cpu, "memory": allocation.memory}
        if allocation.share == 1:  # Ray would pack parts onto devices its own way, and might then find no room
            bundle |= {"GPU": len(allocation.gpus), "NPU": len(allocation.npus)}
        # The name outlasts a restart of the node, but only nodes that Trainshed starts have it as a label.
        selector = {NODE_LABEL: name_of(member)} if NODE_LABEL in member.labels else {"ray.io/node-id": member.id}
        group = self._groups[key] = _find(key) or placement_group(
            [{resource: quantity for resource, quantity in bundle.items() if quantity}],
            name=_PREFIX + key,
            lifetime="detached",
            bundle_label_selector=[selector],
        )
        return group


def _find(key: str) -> PlacementGroup | None:
    try:
        group: PlacementGroup = get_placement_group(_PREFIX + key)
    except ValueError:
        return None
    return group
