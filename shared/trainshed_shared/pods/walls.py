"""What a private network may reach, as options for pasta and as routes that its sandboxes cannot change."""

import contextlib
import os
import re
import socket
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from ipaddress import IPv4Network, ip_network
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from trainshed_proto.networks import split_opening
from trainshed_shared.network import is_loopback, split_address
from trainshed_shared.pods.devices import TUN, far_end

INTERFACE = "eth0"
RESOLVER_FILE = "/etc/resolv.conf"
_MTU = 65520
# Reserved addresses, which hide nothing that a job could want. UCX would ignore link-local ones.
_SUBNET = IPv4Network("250.64.0.0/18")
_ROUTER, _ROUTER_MAC = str(_SUBNET[1]), "9a:55:9a:55:9a:55"
_POD_MAC = "9a:55:9a:55:9a:56"
# The last two are the metadata services of Alibaba Cloud and Volcengine.
METADATA = ("169.254.0.0/16", "100.100.100.200", "100.96.0.96")
_ALWAYS_CLOSED = (*METADATA, "0.0.0.0/8", "127.0.0.0/8", "224.0.0.0/4", _ROUTER)
_OPEN_TABLE, _FIRST_PEER_TABLE = 100, 1000
_LOOKUP_SECONDS = 300
_NAME_SERVER = re.compile(r"^nameserver\s+(\S+).*\n?", re.MULTILINE)


def pod_address(number: int) -> str:
    """Of a job's pod, by the number of its node among the job's."""
    return str(_SUBNET[2 + number])


def own_addresses() -> list[str]:
    cards = psutil.net_if_addrs().values()
    addresses = {each.address for card in cards for each in card if each.family == socket.AF_INET}
    return sorted(address for address in addresses if not is_loopback(address))


def proxies_and_mirrors(variables: Mapping[str, str]) -> list[str]:
    """Those that the variables and /etc/pip.conf name, as HOST:PORT."""
    proxies = [value for name, value in variables.items() if re.fullmatch(r"(?i)(https?|all)_proxy", name) and value]
    urls = [proxy if "://" in proxy else f"http://{proxy}" for proxy in proxies]
    urls += re.findall(r"https?://\S+", " ".join([*variables.values(), _text_of("/etc/pip.conf")]))
    found = []
    for url in urls:
        with contextlib.suppress(ValueError, KeyError):
            host, port = split_address(url) if url.startswith("http") else (urlsplit(url).hostname or "", None)
            found.append(f"{host}:{port or urlsplit(url).port or 1080}")
    return list(dict.fromkeys(found))


def closing(addresses: Iterable[str]) -> list[str]:
    """The commands of `ip -batch` that close these."""
    return [f"route replace prohibit {network}" for address in addresses for network, _ in resolved(address)]


@dataclass(frozen=True)
class Walls:
    closed: Sequence[str] = ()
    """Other machines' addresses. This machine's own are always closed."""
    opened: Sequence[str] = ()
    """Hosts and networks, each with a port or without. They count for more than `closed`."""
    address: str = pod_address(0)
    has_tun: bool = field(default_factory=lambda: _can_open(TUN))
    """Otherwise its devices are veth pairs, which are slower."""

    @property
    def frame_header(self) -> str:
        """What comes before each packet on a device of the tunnel, in hexadecimal."""
        return "" if self.has_tun else f"{_POD_MAC}{_ROUTER_MAC}0800".replace(":", "")

    def pasta_options(self) -> list[str]:
        # Left to itself, pasta forwards every port in both directions, and maps its router to the node's loopback.
        options = ["--ipv4-only", "--no-map-gw", "--no-dhcp", "-t", "none", "-u", "none", "-U", "none"]
        options += ["--ns-ifname", INTERFACE, "--address", self.address, "--gateway", _ROUTER]
        options += ["--netmask", str(_SUBNET.prefixlen), "--mac-addr", _ROUTER_MAC]
        ports = sorted({port for network, port in self._openings if network.is_loopback and port})
        options += ["-T", ",".join(map(str, ports)) or "none"]
        return options + (
            ["--dns-forward", _ROUTER, "--dns-host", self._local_resolver] if self._local_resolver else []
        )

    def routes(self) -> list[str]:
        """For `ip -batch`."""
        commands = [
            "link set lo up",
            *self._new_device(INTERFACE, "tap"),
            # A socket that is bound to an interface ignores `prohibit`, and asks for its peer by ARP.
            f"ntable change name arp_cache dev {INTERFACE} mcast_probes 0 ucast_probes 0",
            f"link set {INTERFACE} mtu {_MTU} multicast off up",
            f"address add {self.address}/{_SUBNET.prefixlen} dev {INTERFACE}",
            f"neighbour replace {_ROUTER} lladdr {_ROUTER_MAC} dev {INTERFACE} nud permanent",
            f"route add default via {_ROUTER}",
            f"route add default via {_ROUTER} table {_OPEN_TABLE}",
            *closing([*_ALWAYS_CLOSED, *own_addresses(), *self.closed]),
        ]
        for number, (network, port) in enumerate(self._openings, start=1):
            if not network.is_loopback:
                commands.append(
                    f"rule add to {network} {f'dport {port}' * bool(port)} pref {number} table {_OPEN_TABLE}"
                )
        return commands

    def routes_to_peers(self, devices: Mapping[str, str]) -> Iterator[str]:
        """`devices` are the tunnel's, by the addresses that they lead to.

        Each has a table with a default route, since UCX gives a peer up if its closest route leaves by another device.
        """
        for table, (address, device) in enumerate(devices.items(), start=_FIRST_PEER_TABLE):
            yield from self._new_device(device, "tun")
            yield f"link set {device} mtu {_MTU} arp off up"
            yield f"route add default dev {device} src {self.address} table {table}"
            yield f"rule add to {address} pref 0 table {table}"

    def files(self) -> dict[str, str]:
        """For its sandboxes. A resolver on the node's loopback is reached through the router."""
        if not self._local_resolver:
            return {}
        rest = _NAME_SERVER.sub(lambda line: "" if is_loopback(line[1]) else line[0], self._resolver_settings)
        return {RESOLVER_FILE: f"nameserver {_ROUTER}\n{rest}"}

    def _new_device(self, name: str, mode: str) -> list[str]:
        """It outlasts the program that serves it, and so do its routes."""
        if self.has_tun:
            return [f"tuntap add mode {mode} {name}"]
        pair = f"link add {name} address {_POD_MAC} type veth peer name {far_end(name)}"
        return [pair, f"link set {far_end(name)} mtu {_MTU} arp off multicast off up"]

    @cached_property
    def _resolver_settings(self) -> str:
        return _text_of(RESOLVER_FILE)

    @cached_property
    def _resolvers(self) -> list[str]:
        named = _NAME_SERVER.findall(self._resolver_settings) or ["127.0.0.1"]
        return [address for address in named if ":" not in address]

    @property
    def _local_resolver(self) -> str | None:
        return next(filter(is_loopback, self._resolvers), None)

    @cached_property
    def _openings(self) -> list[tuple[IPv4Network, int | None]]:
        resolvers = [f"{_ROUTER if is_loopback(address) else address}:53" for address in self._resolvers]
        return list(dict.fromkeys(found for each in (*resolvers, *self.opened) for found in resolved(each)))


def resolved(opening: str) -> Iterator[tuple[IPv4Network, int | None]]:
    with contextlib.suppress(ValueError):  # an IPv6 address
        host, port = split_opening(opening)
        for network in _networks_of(host, time.monotonic() // _LOOKUP_SECONDS):
            yield network, port


@lru_cache(maxsize=256)
def _networks_of(host: str, period: float) -> list[IPv4Network]:
    with contextlib.suppress(ValueError):
        return [network] if isinstance(network := ip_network(host), IPv4Network) else []
    with contextlib.suppress(OSError, UnicodeError):
        return [IPv4Network(address) for address in socket.gethostbyname_ex(host)[2]]
    return []


def _can_open(path: str) -> bool:
    with contextlib.suppress(OSError):
        os.close(os.open(path, os.O_RDWR))
        return True
    return False


def _text_of(path: str) -> str:
    with contextlib.suppress(OSError):
        return Path(path).read_text(errors="replace")
    return ""
