"""Placement groups, which hold replicas' resources against a Ray cluster's other users."""

import asyncio

from ray.util.placement_group import (
    PlacementGroup,
    get_placement_group,
    placement_group,
    placement_group_table,
    remove_placement_group,
)

from trainshed_proto.errors import UnavailableError
from trainshed_proto.launch import NODE_LABEL, Allocation
from trainshed_runner.ray_cluster.head import RayMember
from trainshed_scheduler.bridge.members import name_of

_PREFIX = "trainshed:"


class Reservations:
    def __init__(self) -> None:
        self._groups: dict[str, PlacementGroup] = {}

    async def reserve(self, key: str, member: RayMember, allocation: Allocation) -> None:
        def make_and_await() -> bool:
            return self._make(key, member, allocation).wait(timeout_seconds=1)

        if not await asyncio.to_thread(make_and_await):
            raise UnavailableError(f"Ray has not reserved the resources on node {name_of(member)}.")

    async def release(self, key: str) -> None:
        def remove() -> None:
            if group := self._groups.pop(key, None) or _find(key):
                remove_placement_group(group)

        await asyncio.to_thread(remove)

    async def keys(self) -> list[str]:
        groups = (await asyncio.to_thread(placement_group_table)).values()
        names = (group["name"] for group in groups if group["state"] != "REMOVED")
        return [name.removeprefix(_PREFIX) for name in names if name.startswith(_PREFIX)]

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
