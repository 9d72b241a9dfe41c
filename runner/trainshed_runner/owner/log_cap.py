"""Drops the middle of a log that has grown past its size. The log stays append-only, so every offset stays good."""

from trainshed_proto.limits import KIB, LOG_END_BYTES
from trainshed_proto.units import counted, format_size

_TRICKLE_BYTES_PER_SECOND = KIB


class LogCap:
    """Past `size`, lines wait, and the oldest are dropped so that at most LOG_END_BYTES do.

    Until the log is twice that size, those that wait get through at a trickle, so a follower still sees the job.
    """

    def __init__(self, size: int, *, stamp_bytes: int = 0) -> None:
        self._size, self._stamp_bytes = size, stamp_bytes
        self._passed, self._passed_at = 0, 0.0
        self._waiting = bytearray()
        self._dropped, self._why = 0, ""

    def feed(self, lines: bytes, now: float, *, has_room: bool = True) -> bytes:
        """Whole lines go in, and those to write come out. Call it with none too, as time passes."""
        self._waiting += lines
        if has_room and self._passed < self._size:
            return self._release(now)
        if (excess := len(self._waiting) - LOG_END_BYTES) > 0:
            end = self._waiting.index(b"\n", excess - 1) + 1
            self._dropped += self._waiting.count(b"\n", 0, end)
            del self._waiting[:end]
            self._why = f"the log is past {format_size(self._size)}, its limit" if has_room else "the disk was full"
        is_due = len(self._waiting) <= (now - self._passed_at) * _TRICKLE_BYTES_PER_SECOND
        return self._release(now) if has_room and is_due and self._passed < 2 * self._size else b""

    def close(self) -> bytes:
        return self._release(0)

    def _release(self, now: float) -> bytes:
        lines = bytes(self._waiting)
        if self._dropped:
            note = f"[trainshed] Dropped {counted(self._dropped, 'line')} here: {self._why}.\n"
            lines = lines[: self._stamp_bytes] + note.encode() + lines
        if lines:
            self._passed, self._passed_at, self._dropped = self._passed + len(lines), now, 0
            self._waiting.clear()
        return lines
