"""Gives each replica of a distributed job ports that no other on this machine has."""

import contextlib
import random
import socket
from collections.abc import Iterator

import psutil

from trainshed_proto.errors import UnavailableError

# Above Ray's workers, and below both PyTorch's customary 29500 and the ports that Linux hands out by itself.
PORTS = range(20_000, 29_000)
_BLOCK = 10


@contextlib.contextmanager
def hold_ports(count: int) -> Iterator[int]:
    """Yields the first of `count` in a row."""
    starts = list(range(PORTS.start, PORTS.stop - count + 1, _BLOCK))
    random.shuffle(starts)  # so that those of a job that has just ended can rest
    for first in starts:
        with contextlib.ExitStack() as locks:
            if _lock(range(first, first + count), locks):
                yield first
                return
    raise UnavailableError(f"No {count} ports in a row are free between {PORTS.start} and {PORTS.stop - 1}.")


def interface_of(address: str) -> str:
    interfaces = psutil.net_if_addrs().items()
    return next((name for name, owned in interfaces for each in owned if each.address == address), "lo")


def _lock(ports: range, locks: contextlib.ExitStack) -> bool:
    """An abstract socket is seen by all who share the ports, other runners too, and goes when its owner dies."""
    try:
        for block in ports[::_BLOCK]:
            locks.enter_context(socket.socket(socket.AF_UNIX)).bind(f"\0trainshed-ports-{block}")
        for port in ports:
            with socket.socket() as probe:
                probe.bind(("", port))
    except OSError:
        return False
    return True
