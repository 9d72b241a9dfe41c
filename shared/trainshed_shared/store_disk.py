"""The free space on MinIO's disk. Left to itself, MinIO writes until nothing is left for its neighbours."""

import json
import threading
import time
from collections import deque

from minio import MinioAdmin

from trainshed_proto.errors import StoreFullError
from trainshed_proto.limits import GIB, MIB
from trainshed_proto.units import format_size
from trainshed_shared.disks import STORE_LEAVES_BYTES

_SMALL_BYTES = MIB  # logs, curves and small outputs may use what large objects must leave
_MINIO_LEAVES = 0.01  # of its disk. Below that it refuses small objects too
_ANSWER_SECONDS = 0.5
_LAG_SECONDS = 2  # MinIO measures its disk once a second, and our last answer may be old as well
_UNCOUNTED_BYTES = 4 * GIB  # what a fast disk takes in that time


class StoreDisk:
    def __init__(self, admin: MinioAdmin) -> None:
        self._admin, self._lock = admin, threading.Lock()
        self._room, self._asked_at = 0, -float("inf")
        self._claims: deque[tuple[float, int]] = deque()  # our own writes, which its answer may not count yet

    def require_room(self, size: int, *, claim: bool) -> None:
        """`claim` says that these bytes are written now, and not bit by bit with a claim for each."""
        if size <= _SMALL_BYTES:
            return
        settled_at = time.monotonic() + _LAG_SECONDS
        while True:
            is_settled = time.monotonic() >= settled_at
            with self._lock:
                # A plan on a tight disk waits for a figure that counts what was just written, such as these very files.
                doubt = 0 if claim or is_settled else _UNCOUNTED_BYTES
                if (room := self._ask()) - self._claimed() - doubt >= size:
                    if claim:
                        self._claims.append((time.monotonic(), size))
                    return
            if room < size and (is_settled or not claim):  # a write waits too, as room may have just been made
                has = f"room for {format_size(room)}" if room > _SMALL_BYTES else "no room"
                raise StoreFullError(f"The store's disk has {has}, and {format_size(size)} are to be stored.")
            time.sleep(_ANSWER_SECONDS)

    def _ask(self) -> int:
        if time.monotonic() > self._asked_at + _ANSWER_SECONDS:
            drives = [drive for server in json.loads(self._admin.info())["servers"] for drive in server["drives"]]
            usable = (drive.get("availspace", 0) - _MINIO_LEAVES * drive.get("totalspace", 0) for drive in drives)
            self._room, self._asked_at = int(sum(usable)) - STORE_LEAVES_BYTES, time.monotonic()
        return self._room

    def _claimed(self) -> int:
        while self._claims and self._claims[0][0] < time.monotonic() - _LAG_SECONDS:
            self._claims.popleft()
        return sum(size for _, size in self._claims)
