"""Which nodes a Ray cluster has, by their names, and which it has lost."""

import asyncio
import time
from collections.abc import Callable
from typing import NoReturn

from trainshed_proto.launch import NODE_LABEL, NodeCapacity
from trainshed_proto.nodes import node_name_from
from trainshed_runner.ray_cluster.head import Head, HeadError, RayMember
from trainshed_runner.ray_cluster.settings import LEASE_SECONDS

_BUSY_LOOK_SECONDS, _IDLE_LOOK_SECONDS, _BUSY_AFTER_A_CHANGE_SECONDS = 0.25, 2, 10
_FREEZING_SECONDS = 1  # what a node is given to act on a lapsed lease
_RETURN_SECONDS = 60  # for nodes to report to a head that is back
_AT_ONCE_SECONDS = 6  # the head notices nodes that fell silent together within this time of each other
_PLATFORMS_LABELS = ("ray.io/", "trainshed/")


class Members:
    def __init__(self, head: Head) -> None:
        self._head = head
        self.outage: HeadError | None = HeadError("connecting", "Ray's head has not been asked yet.")
        self._alive: list[RayMember] = []
        self._by_name: dict[str, RayMember] = {}
        self._addresses: dict[str, str] = {}
        self._gone_since: dict[str, float] = {}
        self._first_look: float | None = None
        self._last_look = self._back_at = 0.0
        self.answering_since = 0.0
        self._reported: set[str] = set()  # since the head came back
        self._own_address: str | None = None
        self.changed = asyncio.Event()

    async def watch(self, has_jobs: Callable[[], bool]) -> NoReturn:
        changed_at = time.monotonic()
        while True:
            asked_at, before = time.monotonic(), (self._alive, self.outage is None)
            try:
                self.note(await asyncio.to_thread(self._head.members), asked_at, time.monotonic())
            except HeadError as error:
                self.outage = error
            if (self._alive, self.outage is None) != before:
                self.changed.set()
                changed_at = asked_at
            is_busy = has_jobs() or asked_at < changed_at + _BUSY_AFTER_A_CHANGE_SECONDS
            await asyncio.sleep(_BUSY_LOOK_SECONDS if is_busy else _IDLE_LOOK_SECONDS)

    def note(self, alive: list[RayMember], asked_at: float, answered_at: float) -> None:
        named = [(name_of(member), member) for member in alive if _takes_jobs(member)]
        # A name stays with its machine until that is lost, and then goes to the oldest that bears it.
        self._addresses |= {
            name: member.address for name, member in reversed(named) if not self.has_seen(name) or self.has_lapsed(name)
        }
        # A node that restarts is alive twice for a moment, and the younger comes last.
        by_name = {name: member for name, member in named if member.address == self._addresses[name]}
        self._gone_since |= dict.fromkeys(self._by_name.keys() - by_name.keys(), answered_at)
        was_away = self.outage is not None
        self._alive, self._by_name, self.outage = alive, by_name, None
        self._first_look, self._last_look = self._first_look or answered_at, asked_at
        self._own_address = next((member.address for member in alive if member.is_head), None)
        if was_away:
            self.answering_since, self._reported = answered_at, set()
        if was_away or self._is_cut_off():
            self._back_at = answered_at
            self._reported &= by_name.keys()

    def note_report(self, name: str) -> None:
        self._reported.add(name)

    def all(self) -> dict[str, RayMember]:
        return self._by_name

    def namesakes(self) -> list[RayMember]:
        """Machines that are left out because an older node has their name."""
        return [each for each in filter(_takes_jobs, self._alive) if self._addresses[name_of(each)] != each.address]

    def has_seen(self, name: str) -> bool:
        return name in self._addresses

    def has_lapsed(self, name: str, lease: float = 0) -> bool:
        """The head has called it dead for longer than its lease, so its fenced jobs are frozen.

        Time counts only up to the head's last answer: while the head is silent, nothing is known.
        """
        if name in self._by_name or self._first_look is None:
            return False
        gone_since = self._gone_since.get(name, self._first_look)
        return self._last_look > gone_since + max(lease, LEASE_SECONDS) + _FREEZING_SECONDS

    def is_lost(self, name: str, lease: float = 0) -> bool:
        """Its lease has lapsed, and it has had its time to come back."""
        if self._addresses.get(name, "") == self._own_address:  # its machine is up, so only its Ray is restarting
            lease = max(lease, _RETURN_SECONDS)
        return self.has_lapsed(name, lease) and not self.outage and not self._is_expected(name)

    def why_silent(self, name: str) -> str:
        if name in self._by_name:
            return f"Node {name} does not answer."
        if self._is_cut_off():
            return f"The head has lost node {name} and all other machines at once, so it is probably cut off itself."
        if self._is_expected(name):
            return f"The head was away, and node {name} has not reported since it came back."
        return f"Node {name} is down, or cut off from the head."

    def _is_expected(self, name: str) -> bool:
        return name not in self._reported and self._last_look <= self._back_at + _RETURN_SECONDS

    def _is_cut_off(self) -> bool:
        """Whether the head has no other machine left, and lost the last few together."""
        others = {name: address for name, address in self._addresses.items() if address != self._own_address}
        if not others or not self._by_name.keys().isdisjoint(others):
            return False
        since = max(self._gone_since[name] for name in others) - _AT_ONCE_SECONDS
        return len({address for name, address in others.items() if self._gone_since[name] >= since}) > 1

    def has_dropped(self, node_id: str) -> bool:
        if self.outage:
            return self.outage.state == "wrong_token"  # or another cluster has taken its address
        return all(member.id != node_id for member in self._alive)


def name_of(member: RayMember) -> str:
    return member.labels.get(NODE_LABEL) or node_name_from(member.name)


def capacity_of(member: RayMember) -> NodeCapacity:
    """What was given to `ray start`."""
    amounts = {name: int(member.resources.get(key, 0)) for name, key in (("gpu", "GPU"), ("npu", "NPU"))}
    return NodeCapacity(
        name=name_of(member),
        address=member.address,
        cpu=member.resources["CPU"],
        memory=int(member.resources.get("memory", 0)),
        labels={key: value for key, value in member.labels.items() if not key.startswith(_PLATFORMS_LABELS)},
        gpu=amounts["gpu"],
        npu=0 if amounts["gpu"] else amounts["npu"],
    )


def _takes_jobs(member: RayMember) -> bool:
    return member.resources.get("CPU", 0) > 0
