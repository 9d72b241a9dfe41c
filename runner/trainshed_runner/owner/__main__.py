"""An owner. It reads what to run from standard input, where secrets touch no disk."""

import contextlib
import json
import math
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

from trainshed_runner.owner import files
from trainshed_runner.owner.channel import Channel
from trainshed_runner.owner.execution import Exit, Limits, Orders, started
from trainshed_runner.owner.fork_server import become_an_owner
from trainshed_runner.owner.invocation import Invocation
from trainshed_runner.owner.log_cap import LogCap
from trainshed_runner.owner.spool_file import STAMP_BYTES, SpoolFile
from trainshed_shared.processes import boot_clock, slowdown_among

_LOG_END_SECONDS = 5


class Owner:
    def __init__(self, folder: Path, task: dict[str, Any]) -> None:
        self._folder, self._task = folder, task
        self._orders: dict[str, Any] = task["orders"]
        self._channel = Channel(socket.socket(fileno=task["listener"]), self._take_orders, self._note_runners_absence)
        self._log = SpoolFile(folder / files.LOG)
        self._cap, self._printed = LogCap(task["log_size"], stamp_bytes=STAMP_BYTES), 0
        self._alarm, self._bell = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._is_shutting_down = False
        self._lapsed_at: float | None = None
        self._lapsed_seconds = 0.0
        self._log_end_is_taken = threading.Event()

    def run(self) -> None:
        invocation, limits = Invocation(**self._task["invocation"]), Limits.from_json(self._task["limits"])
        signal.signal(signal.SIGTERM, self._note_shutdown)
        self._exit_file, log_start = files.begin(self._folder), self._log.size_on_disk
        with started(invocation, limits) as execution:
            for descriptor in invocation.pass_fds:
                os.close(descriptor)
            self._channel.open(pid=execution.process.pid, variables=self._task["variables"], orders=self._orders)
            ending = execution.watch(self._task["secrets"], self._write, self._current_orders, self._alarm)
        if self._is_shutting_down and not ending.cause:  # a shutdown signals all at once, and the job was quicker
            ending = ending._replace(cause="node_lost")
        self._log.write(self._cap.close())
        self._record(ending, log_start)
        self._hand_over_log_end()

    def _write(self, text: str) -> None:
        """With no text, it writes what has had to wait."""
        records = self._log.stamped(text) if text else b""
        self._printed += len(records)
        if (passed := self._cap.feed(records, time.monotonic(), has_room=self._log.has_room)) or self._log.unwritten:
            self._log.write(passed)
        if records or passed:
            self._channel.tell(log_bytes=self._log.size_on_disk, printed_bytes=self._printed)

    def _take_orders(self, changes: dict[str, Any]) -> None:
        self._orders = self._orders | changes
        if "log_end_is_taken" in changes:
            self._log_end_is_taken.set()
        if changes.keys() != {"lease_until"} or self._lapsed_at is not None:
            self._channel.tell(orders=self._orders)
            self._ring()

    def _note_shutdown(self, *_: object) -> None:
        self._is_shutting_down = True
        self._ring()

    def _ring(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.write(self._bell, b"!")

    def _note_runners_absence(self) -> None:
        files.mark_away(self._task["save_requests"], is_away=True)

    def _current_orders(self) -> Orders:
        orders, lease_until = self._orders, self._orders.get("lease_until", math.inf)
        is_suspended = orders.get("suspended", False) and not self._is_shutting_down
        has_lapsed, slowdown = boot_clock() >= lease_until, self._slowdown()
        self._count_lapse(has_lapsed and not is_suspended)
        files.show_life(self._exit_file)
        self._write("")
        return Orders(
            stop="stopped" if orders.get("stop") else "node_lost" if self._is_shutting_down else None,
            freeze=is_suspended or has_lapsed,
            # Without a lease it may not be thawed for its grace period, and a shutdown cannot wait for one.
            grace_seconds=0 if has_lapsed and self._is_shutting_down else orders.get("grace_seconds", math.inf),
            time_limit=orders.get("time_limit"),
            extra_memory=orders.get("extra_memory", 0),
            # A lease must be seen to lapse in time, however crowded the node.
            slowdown=slowdown if lease_until == math.inf else 1,
        )

    def _slowdown(self) -> float:
        try:
            return slowdown_among(len(os.listdir(self._folder.parent)))  # noqa: PTH208
        except FileNotFoundError:  # the node's folder was moved or deleted, so the job ends: nobody could adopt it
            raise
        except OSError:
            return 1

    def _count_lapse(self, has_lapsed: bool) -> None:
        if has_lapsed != (self._lapsed_at is not None):
            self._lapsed_seconds += boot_clock() - (self._lapsed_at or boot_clock())
            self._lapsed_at = boot_clock() if has_lapsed else None
            self._channel.tell(has_lapsed=has_lapsed, lapsed_seconds=round(self._lapsed_seconds, 3))

    def _record(self, ending: Exit, log_start: int) -> None:
        if not self._channel.is_connected:  # the outputs must outlast a power cut if the exit status does
            subprocess.run(["sync", "--file-system", self._folder], check=False)
        self._count_lapse(False)
        lapsed_seconds = round(self._lapsed_seconds, 3)
        files.write_exit(
            self._exit_file, {"exit": ending._asdict(), "log_start": log_start, "lapsed_seconds": lapsed_seconds}
        )

    def _hand_over_log_end(self) -> None:
        """On a full disk, the lines that say so are only in this process's memory."""
        self._log.write(b"")
        if self._log.unwritten:
            self._channel.tell(log_end=[self._log.size_on_disk, self._log.unwritten.decode("latin-1")])
            while not self._log_end_is_taken.wait(_LOG_END_SECONDS) and not self._is_shutting_down:
                pass


if __name__ == "__main__":
    Owner(become_an_owner(), json.load(sys.stdin)).run()
    os._exit(0)
