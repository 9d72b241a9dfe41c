"""Which addresses a subscription may reach: public ones, and those that an administrator allows. Pure."""

from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import httpx

from trainshed_proto.subscriptions import AllowedNetwork

Address = IPv4Address | IPv6Address

_NAT64 = ip_network("64:ff9b::/96")
# Python calls these public: protocol assignments, a cloud's own endpoint, and tunnels into IPv4.
_ALSO_PRIVATE = [
    ip_network(each) for each in ("192.0.0.0/24", "168.63.129.16/32", "fec0::/10", "2002::/16", "2001::/32")
]


def port_of(url: httpx.URL) -> int:
    return url.port or {"http": 80, "https": 443}[url.scheme]


def literal_address(host: str) -> Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def is_permitted(address: Address, port: int, allowed: Sequence[AllowedNetwork]) -> bool:
    address = _unwrapped(address)
    if any(address in ip_network(each.network) and (port in each.ports or not each.ports) for each in allowed):
        return True
    special = address.is_multicast or address.is_reserved or any(address in network for network in _ALSO_PRIVATE)
    return address.is_global and not special


def refusal(host: str) -> str:
    """The message for a private address. It omits what a name resolves to, which would let users map the network."""
    fault = "is" if literal_address(host) else "points to"
    return f"{host} {fault} a private address. An administrator can allow it with `trainshed subscription allow`."


def _unwrapped(address: Address) -> Address:
    """Some IPv6 addresses are only another way to write an IPv4 one."""
    if isinstance(address, IPv6Address):
        return IPv4Address(int(address) & 0xFFFFFFFF) if address.ipv4_mapped or address in _NAT64 else address
    return address
