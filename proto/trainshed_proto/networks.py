"""A job's network, and the addresses that an administrator opens to private ones."""

import re
from ipaddress import IPv4Network
from typing import Annotated, Literal

from pydantic import AfterValidator

JobNetwork = Literal["private", "host"]

_OPENING = re.compile(r"([\w.-]{1,253}(?:/[0-9]{1,2})?)(?::([0-9]{1,5}))?", re.ASCII)


def split_opening(opening: str) -> tuple[str, int | None]:
    """Its host or network, and its port if it names one."""
    if not (parts := _OPENING.fullmatch(opening)) or not 0 < int(parts[2] or 1) < 2**16 - 1:
        raise ValueError("Give a host or an IPv4 network, with a port or without, like `db:5432` or `10.1.0.0/16`.")
    return parts[1], int(parts[2]) if parts[2] else None


def _can_be_opened(opening: str) -> str:
    host, port = split_opening(opening)
    is_numeric = "/" in host or host.replace(".", "").isdigit()
    is_loopback = IPv4Network(host).is_loopback if is_numeric else host == "localhost"
    if is_loopback and (not port or host not in ("localhost", "127.0.0.1")):
        raise ValueError("Of a node's loopback, only single ports can be opened, like `127.0.0.1:5000`.")
    return opening


Opening = Annotated[str, AfterValidator(_can_be_opened)]
