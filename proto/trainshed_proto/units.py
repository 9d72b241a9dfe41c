"""Sizes and durations as people write them."""

import functools
import re
from collections.abc import Iterable

_NUMBER = r"\d{1,15}(?:\.\d{1,6})?"
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def parse_size(text: str) -> int:
    """Bytes in `512Mi`, `4Gi` or `4G`. The `i` means powers of 1024."""
    match = re.fullmatch(rf"({_NUMBER}) ?(?:([kmgt])(i?))?b?", text.strip().lower())
    if not match:
        raise ValueError(f"`{text}` is not a size. Write it like 512Mi or 4Gi.")
    number, prefix, binary = match.groups()
    power = "kmgt".index(prefix) + 1 if prefix else 0
    return int(float(number) * (1024 if binary else 1000) ** power)


def format_size(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{round(size, 1):g} {unit}"
        size /= 1024
    return f"{round(size, 1):g} TiB"


@functools.lru_cache  # a pass of the planner asks for each waiting job
def parse_duration(text: str) -> float:
    """Seconds in `90s`, `1h30m`, `3d` or a bare number of seconds."""
    compact = re.sub(r"(?<!\d) | (?!\d)", "", text).lower()  # `1 30m` is not 130m
    if re.fullmatch(_NUMBER, compact):
        return float(compact)
    if not re.fullmatch(rf"(?:{_NUMBER}[dhms])+", compact):
        raise ValueError(f"`{text}` is not a duration. Write it like 90s, 30m, 1h30m or 3d.")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(rf"({_NUMBER})(\w)", compact))


def format_duration(seconds: float) -> str:
    if seconds < 10:
        return f"{round(seconds, 1):g}s"
    rest, parts = round(seconds), []
    for unit, length in _SECONDS.items():
        count, rest = divmod(rest, length)
        if count:
            parts.append(f"{count}{unit}")
    return "".join(parts[:2])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str], most: int = 10) -> str:
    """`a, b and c`, or `a, b and 7 more`."""
    *first, last = names
    if len(first) >= most:
        first, last = first[:most], f"{len(first) + 1 - most:,} more"
    return f"{', '.join(first)} and {last}" if first else last
