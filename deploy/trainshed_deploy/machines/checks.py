"""Whether this machine and a cluster can work together. Each failure says what to mend."""

import os
from typing import TYPE_CHECKING

from trainshed_deploy.stack.home import Home
from trainshed_proto.errors import ConflictError, UnavailableError
from trainshed_proto.join import Directions
from trainshed_runner.ray_cluster.settings import keep_token
from trainshed_runner.ray_cluster.tls import certify
from trainshed_shared.network import is_loopback, own_address_towards, split_address, why_unreachable

if TYPE_CHECKING:
    from trainshed_runner.ray_cluster.head import Head

_OPEN_THE_PORTS = "Let all TCP ports through between the cluster's machines."


def reach_servers(url: str, directions: Directions) -> str:
    """Returns this machine's address, as the cluster sees it."""
    for name, address in {"Ray's head": directions.ray_address, **directions.servers}.items():
        host, port = split_address(address)
        if is_loopback(host) and not is_loopback(split_address(url)[0]):
            raise ConflictError(f"{name} keeps to loopback. Start the stack with `trainshed up --listen ADDRESS`.")
        _reach(name, host, port)
    return own_address_towards(*split_address(directions.ray_address))


def enter(home: Home, directions: Directions) -> "Head":
    """This process must have Ray's variables for that home, and must not have imported Ray."""
    keep_token(home.ray, directions.ray_token)
    if directions.ray_tls:
        os.environ.update(certify(home.ray, directions.ray_token))
    from trainshed_runner.ray_cluster.head import Head  # Ray reads its variables as it is imported

    head = Head(directions.ray_address)
    head.check_versions()
    for member in head.members():
        if member.is_head:  # its port is one of those that Ray picks at random
            _reach("Ray's node manager", member.address, member.port)
    return head


def _reach(name: str, host: str, port: int) -> None:
    if problem := why_unreachable(host, port):
        raise UnavailableError(f"{name} cannot be reached at {host}:{port}: {problem}. {_OPEN_THE_PORTS}")
