"""The ways in which a gang could run. In each it has one cluster, and one type of device where a quota cares."""

from collections.abc import Iterator
from itertools import islice, product
from typing import NamedTuple

from trainshed_scheduler.planner.amounts import Amounts, summed
from trainshed_scheduler.planner.node_index import Fit, NodeIndex
from trainshed_scheduler.planner.packing import pack
from trainshed_scheduler.planner.request import Gang

_MOST_COMBINATIONS = 64  # of types, for a gang whose roles ask for different ones


class Option(NamedTuple):
    gang: Gang
    need: Amounts  # the least that it comes to
    kinds: frozenset[int]  # of the nodes that suit it


def options_for(gang: Gang, index: NodeIndex, *, by_type: bool = False) -> list[Option]:
    """The options that the nodes could hold when empty.

    With `by_type`, types are mixed only if no one type is enough.
    """
    in_clusters = one_for_each_cluster(gang, index)
    of_one_type = (each for in_cluster in in_clusters for each in _one_for_each_type(in_cluster, index))
    found = [_option(each, index) for each in of_one_type if _is_held(each, index)] if by_type else []
    return found or [_option(each, index) for each in in_clusters if _is_held(each, index)]


def one_for_each_cluster(gang: Gang, index: NodeIndex) -> list[Gang]:
    clusters = {fit.nodes[0].node.cluster for request, _ in gang.groups for fit in index.fits(request).values()}
    return [gang] if gang.size == 1 or len(clusters) < 2 else [gang.in_clusters(name) for name in sorted(clusters)]


def slots_when_empty(gang: Gang, index: NodeIndex) -> list[int]:
    """How many replicas of each group the empty nodes would hold, if that group were alone."""
    return [sum(fit.slots for fit in index.fits(request).values()) for request, _ in gang.groups]


def _one_for_each_type(gang: Gang, index: NodeIndex) -> Iterator[Gang]:
    types = {
        (request.device, request.where): {fit.nodes[0].node.device_type for fit in index.fits(request).values()}
        for request, _ in gang.groups
        if request.devices
    }
    for choice in islice(product(*map(sorted, types.values())), _MOST_COMBINATIONS):
        yield _on_types(gang, dict(zip(types, choice, strict=True)))


def _on_types(gang: Gang, chosen: dict[object, str]) -> Gang:
    return gang.narrowed(lambda each: each.on_type(chosen[each.device, each.where]) if each.devices else each)


def _is_held(gang: Gang, index: NodeIndex) -> bool:
    if any(slots < replicas for slots, (_, replicas) in zip(slots_when_empty(gang, index), gang.groups, strict=True)):
        return False
    return len(gang.groups) == 1 or bool(pack(gang, index.emptied))


def _option(gang: Gang, index: NodeIndex) -> Option:
    need = summed((_least(list(index.fits(request).values())), replicas) for request, replicas in gang.groups)
    return Option(gang, need, frozenset(kind for request, _ in gang.groups for kind in index.fits(request)))


def _least(fits: list[Fit]) -> Amounts:
    return {resource: min(fit.amounts.get(resource, 0) for fit in fits) for resource in fits[0].amounts}
