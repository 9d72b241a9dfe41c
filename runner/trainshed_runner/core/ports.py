"""Gives each replica of a distributed job ports that no other on this machine has."""

import contextlib
import random
import socket
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import psutil

from trainshed_proto.errors import UnavailableError

# Above Ray's workers, and below both PyTorch's customary 29500 and the ports that Linux hands out by itself.
PORTS = range(20_000, 29_000)
_BLOCK = 10


class HeldPorts(NamedTuple):
    first: int = 0
    locks: Sequence[int] = ()  # descriptors, which hold them for any process that inherits them


@contextlib.contextmanager
def hold_ports(count: int, first: int = 0) -> Iterator[HeldPorts]:
    """So many in a row: any, or those from `first` on."""
    starts = [first] if first else list(range(PORTS.start, PORTS.stop - count + 1, _BLOCK))
    random.shuffle(starts)  # so that those of a job that has just ended can rest
    for start in starts:
        with contextlib.ExitStack() as stack:
            if (locks := _lock(range(start, start + count), stack)) is not None:
                yield HeldPorts(start if count else 0, locks)
                return
    raise UnavailableError(f"No {count} ports in a row are free between {PORTS.start} and {PORTS.stop - 1}.")


def interface_of(address: str) -> str:
    interfaces = psutil.net_if_addrs().items()
    return next((name for name, owned in interfaces for each in owned if each.address == address), "lo")


def _lock(ports: range, stack: contextlib.ExitStack) -> list[int] | None:
    """An abstract socket is seen by all who share the ports, other runners too, and goes when its holders die."""
    locks = {block: stack.enter_context(socket.socket(socket.AF_UNIX)) for block in ports[::_BLOCK]}
    try:
        for block, lock in locks.items():
            lock.bind(f"\0trainshed-ports-{block}")
        for port in ports:
            with socket.socket() as probe:
                probe.bind(("", port))
    except OSError:
        return None
    return [lock.fileno() for lock in locks.values()]
