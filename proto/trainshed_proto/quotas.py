"""A queue's quota: the most that its jobs hold at once, by resource and by type of device."""

import re
from typing import Annotated

from pydantic import BeforeValidator

from trainshed_proto.errors import did_you_mean
from trainshed_proto.limits import MIB
from trainshed_proto.resources import DEVICE_TYPE_PATTERN
from trainshed_proto.units import parse_size

_RESOURCES = ("cpu", "memory", "disk", "gpu", "npu")
_SIZES = ("memory", "disk")
_MOST_NAMES = 100


def _read(written: object) -> object:
    if not isinstance(written, dict):
        raise ValueError("Give a mapping, like {gpu: 8, gpu.a100: 4}.")
    latest = {_name(str(key)): value for key, value in written.items()}
    if len(latest) > _MOST_NAMES:
        raise ValueError(f"Give at most {_MOST_NAMES} resources and types.")
    return {name: _quantity(name, value) for name, value in latest.items() if value is not None}


def _name(key: str) -> str:
    if not re.fullmatch(rf"cpu|memory|disk|[gn]pu(\.{DEVICE_TYPE_PATTERN})?", key.lower(), re.ASCII):
        hint = did_you_mean(key, _RESOURCES) or f" Use {', '.join(_RESOURCES)}, or a type, like gpu.a100."
        raise ValueError(f"{key[:80]!r} is not a resource.{hint}")
    return key.lower()


def _quantity(name: str, value: object) -> float | str:
    text = str(value).strip()
    if name in _SIZES:
        if 0 < parse_size(text) < MIB:
            raise ValueError(f"`{text}` is a number of bytes. Give {name} a unit, like 64Gi.")
        return text
    if not re.fullmatch(r"[0-9]{1,7}(\.[0-9]{1,6})?", text):
        raise ValueError(f"Give {name} a number, like 8 or 0.5. For one type of device, write gpu.a100.")
    return float(text)


Quota = Annotated[dict[str, float | str], BeforeValidator(_read)]


def amounts_of(quota: Quota) -> dict[str, float]:
    """The quota as numbers, with sizes in bytes. Devices come first, since a reason names the first that is lacking."""
    names = sorted(quota, key=lambda name: (not name.startswith(("gpu", "npu")), name))
    return {name: parse_size(str(quota[name])) if name in _SIZES else float(quota[name]) for name in names}
