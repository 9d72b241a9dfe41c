"""How a try ended, and when the next one follows. Pure."""

import random
from dataclasses import dataclass
from datetime import timedelta

from trainshed_proto.units import parse_duration

_DELAYS = [parse_duration(delay) for delay in ("5s", "1m", "5m", "30m", "2h", "5h", "10h", "14h", "20h", "24h")]
_JITTER = 0.1


@dataclass(frozen=True)
class Outcome:
    status: int | None = None
    error: str | None = None
    final: bool = False  # the same message would fail again
    gone: bool = False  # every other message would fail too
    backoff_seconds: float = 0  # the receiver wants nothing at all for this long


def delay_after(outcome: Outcome, tries: int) -> timedelta | None:
    """None if no try follows."""
    if outcome.error is None or outcome.final or outcome.gone or tries > len(_DELAYS):
        return None
    return timedelta(seconds=max(outcome.backoff_seconds, _DELAYS[tries - 1] * random.uniform(1 - _JITTER, 1)))
