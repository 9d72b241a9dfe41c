"""What is free on one node, now or at some later time."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

from trainshed_proto.launch import Allocation, NodeCapacity
from trainshed_scheduler.planner.amounts import SLACK
from trainshed_scheduler.planner.request import Request, sized_for

WHOLE = 100  # a device is shared out in hundredths, which add up exactly


def hundredths(share: float) -> int:
    return round(share * WHOLE)


@dataclass(slots=True)
class FreeCapacity:
    node: NodeCapacity
    cpu: float
    memory: int
    disk: int
    devices: int  # those that nobody uses
    shares: Mapping[Hashable, int]  # what is taken of each shared device. Copies share it, so it is never changed

    @classmethod
    def empty(cls, node: NodeCapacity) -> "FreeCapacity":
        return cls(node, node.cpu, node.memory, node.disk, node.gpu or node.npu, {})

    def copy(self) -> "FreeCapacity":
        return FreeCapacity(self.node, self.cpu, self.memory, self.disk, self.devices, self.shares)

    @property
    def most_devices(self) -> float:
        """The most that one replica could have."""
        return self.devices or (WHOLE - min(self.shares.values(), default=WHOLE)) / WHOLE

    def slots(self, request: Request) -> int:
        """How many replicas fit."""
        devices = request.devices
        if devices > self.devices and (devices >= 1 or not self.shares):
            return 0
        cpu, memory = sized_for(request, self.node)
        if cpu > self.cpu + SLACK or memory > self.memory or not request.suits(self.node):
            return 0
        count = min(int((self.cpu + SLACK) / cpu), self.memory // (memory or 1))
        if request.disk:
            count = min(count, max(0, self.disk) // request.disk)
        if devices >= 1:
            return min(count, int(self.devices // devices))
        if devices:
            part = hundredths(devices)
            on_shared = sum(max(0, WHOLE - used) // part for used in self.shares.values())
            return min(count, max(0, self.devices) * (WHOLE // part) + on_shared)
        return count

    def shared_device_for(self, request: Request) -> Hashable | None:
        """The fullest device on which the part fits, so that whole devices stay free."""
        most = WHOLE - hundredths(request.devices)
        return max((d for d, used in self.shares.items() if used <= most), key=self.shares.__getitem__, default=None)

    def devices_to_share(self, request: Request, replicas: int) -> Sequence[Hashable]:
        """The devices on which the replicas' shares would go.

        A new object stands for an idle device, since any will do.
        """
        if not 0 < request.devices < 1:
            return ()
        free, chosen = self.copy(), []
        for _ in range(replicas):
            device = free.shared_device_for(request)
            chosen.append(object() if device is None else device)
            free._share(chosen[-1], hundredths(request.devices))
        return chosen

    def without(self, request: Request, replicas: int, shared: Sequence[Hashable] | None = None) -> "FreeCapacity":
        """What would be left, which may be less than nothing."""
        cpu, memory = sized_for(request, self.node)
        left = FreeCapacity(
            self.node,
            self.cpu - cpu * replicas,
            self.memory - memory * replicas,
            self.disk - request.disk * replicas,
            self.devices - int(request.devices) * replicas,
            self.shares,
        )
        if 0 < request.devices < 1:
            for device in self.devices_to_share(request, replicas) if shared is None else shared:
                left._share(device, hundredths(request.devices))
        return left

    def shift(self, allocation: Allocation, sign: int) -> None:
        """Free an allocation with a `sign` of 1, or take it with -1."""
        self.cpu += sign * allocation.cpu
        self.memory += sign * allocation.memory
        self.disk += sign * allocation.disk
        devices = allocation.gpus or allocation.npus
        if allocation.share == 1:
            self.devices += sign * len(devices)
        elif devices:
            self._share(devices[0], -sign * hundredths(allocation.share))

    def close_shared_devices(self) -> None:
        """Let nobody join them, so that they drain."""
        self.shares = dict.fromkeys(self.shares, WHOLE)

    def is_overdrawn_since(self, before: "FreeCapacity") -> bool:
        return (
            self.devices < min(0, before.devices)
            or self.cpu < min(-SLACK, before.cpu)
            or self.memory < min(0, before.memory)
            or self.disk < min(0, before.disk)
            or any(used > max(WHOLE, before.shares.get(device, 0)) for device, used in self.shares.items())
        )

    def _share(self, device: Hashable, part: int) -> None:
        before = self.shares.get(device, 0)
        self.shares = {each: used for each, used in {**self.shares, device: before + part}.items() if used}
        self.devices += (not before + part) - (not before)
