"""A suspended job keeps its memory and its disk, and has first claim on the CPUs and devices that it gave up."""

import math
from collections.abc import Sequence

from trainshed_proto.launch import Allocation
from trainshed_scheduler.planner.allocator import Allocator
from trainshed_scheduler.planner.backfill import Reservation
from trainshed_scheduler.planner.model import Running, Snapshot, Suspended


def in_parts(snapshot: Snapshot) -> list[Running]:
    """Who holds what. A job that suspends is two holders, so that either can be evicted, each at its own loss."""
    holders = [job for job in snapshot.running if not job.suspends or job.leaving]
    for job in snapshot.running:
        if job.suspends and not job.leaving:
            holders += [given_up(job), kept(job)]
    for job, *_ in snapshot.suspended:
        holders += [given_up(job), kept(job)] if job.leaving else [kept(job)]
    return holders


def given_up(job: Running) -> Running:
    """The part of a suspended job that it gave up: its CPUs and devices. Taking these loses no work."""
    [placement] = job.placements
    allocation = placement.allocation.model_copy(update={"memory": 0, "disk": 0})
    return job._replace(placements=[placement._replace(allocation=allocation)], saved_at=math.inf, suspends=True)


def kept(job: Running) -> Running:
    [placement] = job.placements
    allocation = Allocation(cpu=0, memory=placement.allocation.memory, disk=placement.allocation.disk)
    return job._replace(placements=[placement._replace(allocation=allocation)], leaving=False, kept=True)


def first_claims(suspended: Sequence[Suspended], allocator: Allocator) -> Reservation | None:
    """A reservation that keeps suspended jobs' CPUs and devices from the jobs that could not preempt them."""
    claims = Reservation(-math.inf, {})
    for job, node, _ in suspended:
        if job.leaving or node.name not in allocator.free:
            continue
        wanted, left = (
            job.placements[0].allocation,
            claims.later.setdefault(node.name, allocator.free[node.name].copy()),
        )
        devices, claimed = set(wanted.gpus or wanted.npus), allocator.claimed_devices.setdefault(node.name, set())
        left.cpu -= max(0, wanted.cpu - _cpus_that_come_with(devices, node.name, allocator))
        left.devices -= len(devices - claimed - set(allocator.busy_devices[node.name]))
        if devices & left.shares.keys():
            left.close_shared_devices()
        claimed |= devices
    return claims if claims.later else None


def _cpus_that_come_with(devices: set[int], node: str, allocator: Allocator) -> float:
    return sum(
        allocation.cpu
        for job in (*allocator.staying.values(), *allocator.leaving)
        for name, allocation, _ in job.placements
        if name == node and not devices.isdisjoint(allocation.gpus or allocation.npus)
    )
