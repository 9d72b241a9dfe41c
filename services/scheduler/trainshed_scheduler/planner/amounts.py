"""Quantities by the names that quotas use: `cpu`, `memory`, `disk`, `gpu`, `npu`, and types such as `gpu.a100`."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from trainshed_proto.launch import Allocation, NodeCapacity
from trainshed_proto.units import format_size
from trainshed_scheduler.planner.request import Request, sized_for

Amounts = Mapping[str, float]
SLACK = 1e-6  # tenths of a CPU or of a device do not add up exactly
DEVICES = ("gpu", "npu")
_SIZES = ("memory", "disk")


class Placement(NamedTuple):
    node: str
    allocation: Allocation
    device_type: str = ""


@lru_cache(maxsize=1024)
def names_for(device: str, device_type: str) -> tuple[str, ...]:
    """Every name under which a device counts: `gpu`, `gpu.a100` and `gpu.a100-80gb`."""
    families = accumulate(device_type.split("-"), "{}-{}".format) if device_type else ()
    return device, *(f"{device}.{family}" for family in families)


def total_of(placements: Iterable[Placement]) -> dict[str, float]:
    total: dict[str, float] = {}
    cpu, memory, disk = 0.0, 0, 0
    for _, allocation, device_type in placements:
        cpu, memory, disk = cpu + allocation.cpu, memory + allocation.memory, disk + allocation.disk
        if devices := allocation.gpus or allocation.npus:
            for name in names_for("gpu" if allocation.gpus else "npu", device_type):
                total[name] = total.get(name, 0) + len(devices) * allocation.share
    total["cpu"], total["memory"], total["disk"] = cpu, memory, disk
    return total


def amounts_on(request: Request, node: NodeCapacity) -> Amounts:
    """The amounts that one replica takes on this node."""
    cpu, memory = sized_for(request, node)
    devices = dict.fromkeys(names_for(request.device, node.device_type), request.devices) if request.devices else {}
    return {**devices, "cpu": cpu, "memory": memory, "disk": request.disk}


def summed(parts: Iterable[tuple[Amounts, float]]) -> dict[str, float]:
    """Add up amounts, each multiplied by its count."""
    total: dict[str, float] = {}
    for amounts, times in parts:
        for resource, quantity in amounts.items():
            total[resource] = total.get(resource, 0) + quantity * times
    return total


def first_lacking(need: Amounts, available: Amounts) -> str | None:
    for resource, quantity in available.items():
        if (needed := need.get(resource)) and needed > quantity + SLACK:
            return resource
    return None


def amount(resource: str, quantity: float) -> str:
    if resource in _SIZES:
        return f"{number(resource, quantity)} of {resource}"
    unit, _, device_type = resource.partition(".")
    words = f"{number(resource, quantity)} {unit.upper()}{'s' if quantity > 1 + SLACK or not quantity else ''}"
    return f"{words} of type {device_type}" if device_type else words


def number(resource: str, quantity: float) -> str:
    quantity = max(0, quantity)
    return format_size(quantity) if resource in _SIZES else f"{round(quantity, 2):g}"
