"""Addresses, and whether they can be reached. Its calls block."""

import ipaddress
import socket
from urllib.parse import urlsplit

LOOPBACK = "127.0.0.1"
_CONNECT_SECONDS = 4
_USUAL_PORTS = {"http": 80, "https": 443, "nats": 4222, "tls": 4222}


def split_address(address: str) -> tuple[str, int]:
    """The host and the port of `HOST:PORT`, or of a URL."""
    parts = urlsplit(address if "://" in address else f"//{address}")
    return parts.hostname or "", parts.port or _USUAL_PORTS[parts.scheme]


def why_unreachable(host: str, port: int) -> str | None:
    try:
        socket.create_connection((host, port), _CONNECT_SECONDS).close()
    except TimeoutError:
        return f"no answer in {_CONNECT_SECONDS}s"
    except (OSError, UnicodeError) as error:
        return str(getattr(error, "strerror", None) or error).lower()
    return None


def own_address_towards(host: str, port: int) -> str:
    """The address from which this machine would reach the host. Nothing is sent."""
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect((host, port))
        return str(probe.getsockname()[0])


def is_own_address(address: str) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind((address, 0))
        except OSError:
            return False
    return True


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
