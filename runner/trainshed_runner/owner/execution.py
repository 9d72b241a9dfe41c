"""Runs a command to its end, within its limits, and passes on what it prints."""

import contextlib
import fcntl
import math
import os
import select
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import psutil

from trainshed_proto.limits import KIB, MIB
from trainshed_runner.owner.cgroups import Cgroup, MemoryBreach, weight_for
from trainshed_runner.owner.disk_watch import Breach, DiskLimit, DiskWatch
from trainshed_runner.owner.invocation import Invocation, running
from trainshed_runner.owner.log_lines import LogLines
from trainshed_runner.owner.signals import Freezer, Stopper
from trainshed_runner.owner.watchdog import Watchdog
from trainshed_shared.processes import descendants_of, send_signal

_CHECK_SECONDS = 0.1
_GIVING_WAY_WEIGHT = 0.25
_ALERT_SECONDS = 1  # after an order, the checks come at their usual rate for this long
_SIGNAL_DELAY_NS = 5_000_000  # by then a process without a handler has stopped writing
_GATHER_SECONDS = 0.005  # reading each tiny write at once would slow the writer down
_READ_BYTES = 32 * KIB  # each read's lines become objects, and the memory for those stays with the process

Cause = Literal["stopped", "node_lost", "time_limit", "process_limit"] | MemoryBreach | Breach


class Limits(NamedTuple):
    cpu: float
    memory: int
    seconds: float | None
    grace_seconds: float
    cgroup: Cgroup | None
    is_sandboxed: bool
    processes: int  # with their threads
    disk: DiskLimit

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Limits":
        cgroup = fields["cgroup"] and Cgroup(*(each and Path(each) for each in fields["cgroup"]))
        return cls(**fields)._replace(cgroup=cgroup, disk=DiskLimit(*fields["disk"]))


class Orders(NamedTuple):
    stop: Cause | None = None
    freeze: bool = False  # the processes stand still, and so do the time limit and the grace period
    extra_memory: int = 0
    slowdown: float = 1  # how many times less often than usual it is checked
    grace_seconds: float = math.inf  # it shortens the grace period, also one that has begun
    time_limit: float | None = None  # in place of the one that it was started with
    gives_way: bool = False  # it gets less of a CPU that others want too


class Exit(NamedTuple):
    code: int
    cause: Cause | None  # if we ended it
    terminated_ns: int | None  # when it got SIGTERM, if no kill followed


@contextlib.contextmanager
def started(invocation: Invocation, limits: Limits) -> Iterator["Execution"]:
    """The sandbox dies with the calling thread."""
    with contextlib.ExitStack() as stack:
        if cgroup := limits.cgroup:
            stack.callback(cgroup.remove)
            cgroup.create(limits.cpu, limits.memory, limits.processes)
            invocation = invocation._replace(argv=cgroup.joining(invocation.argv))
        output, job_end = os.pipe()
        stack.callback(os.close, output)
        with contextlib.suppress(AttributeError, OSError):
            fcntl.fcntl(output, fcntl.F_SETPIPE_SZ, MIB)
        disk = DiskWatch(limits.disk)
        process = stack.enter_context(running(invocation, job_end))
        stack.enter_context(disk.watching(process))
        yield Execution(process, output, limits, disk)


class Execution:
    def __init__(self, process: psutil.Popen, output: int, limits: Limits, disk: DiskWatch) -> None:
        self.process, self._output, self._limits, self._disk = process, output, limits, disk
        self._freezer = Freezer(process)
        self._started = self._measured_at = time.monotonic()
        self._meter = limits.cgroup or Watchdog(process, limits.cpu, limits.memory, self._started)
        self._cause: Cause | None = None
        self._stopper: Stopper | None = None
        self._stopped_at = math.inf
        self._breach: Cause | None = None
        self._terminated_ns: int | None = None
        self._gives_way = False

    def watch(
        self,
        secrets: Sequence[str],
        write: Callable[[str], object],
        orders: Callable[[], Orders],
        alarm: int | None = None,
    ) -> Exit:
        """Blocks until the processes are gone. A byte on `alarm` has the orders read at once."""
        lines, poller = LogLines(secrets), select.poll()
        for descriptor in filter(None, (self._output, alarm)):
            poller.register(descriptor, select.POLLIN)
        next_check, alert_until = self._started + _CHECK_SECONDS, 0.0
        while True:
            data, ready = b"", dict(poller.poll(1000 * max(0, next_check - time.monotonic())))
            # The first process holds the pipe open, so its end means that all have ended.
            if self._output in ready and not (data := os.read(self._output, _READ_BYTES)):
                break
            now = time.monotonic()
            if alarm and alarm in ready and os.read(alarm, _READ_BYTES):
                next_check, alert_until = now, now + _ALERT_SECONDS
            if text := lines.feed(data, now):
                write(text)
            if now >= next_check:
                self._obey(latest := orders(), now)
                next_check = now + _CHECK_SECONDS * (1 if now < alert_until or self._cause else latest.slowdown)
            if 0 < len(data) < _READ_BYTES:
                time.sleep(_GATHER_SECONDS)
        if text := lines.close():
            write(text)
        status = self.process.wait() or 0
        cause = self._cause or self._meters_breach() or (self._disk.last_breach() if status else None)
        return Exit(status if status >= 0 else 128 - status, cause, self._terminated_ns)

    def _obey(self, orders: Orders, now: float) -> None:
        self._disk.slowdown = orders.slowdown
        if self._limits.cgroup and orders.gives_way != self._gives_way:
            self._gives_way = orders.gives_way
            weight = _GIVING_WAY_WEIGHT if orders.gives_way else weight_for(self._limits.cpu)
            self._limits.cgroup.change_cpu_weight(weight)
        if orders.stop and orders.grace_seconds == 0:  # frozen or not
            self._cause = self._cause or orders.stop
            self._kill()
        elif orders.freeze:
            self._freezer.freeze(now)
        else:
            self._freezer.thaw(now)
            self._check(orders, self._freezer.waking_time(now))

    def _check(self, orders: Orders, now: float) -> None:
        if now >= self._measured_at + _CHECK_SECONDS * orders.slowdown / 2:
            if isinstance(self._meter, Watchdog):
                self._meter.check(now, orders.extra_memory)
            self._measured_at, self._breach = now, self._breach or self._meters_breach()
        self._breach = self._breach or self._disk.breach
        limit = self._limits.seconds if orders.time_limit is None else orders.time_limit
        if self._cause is None:
            if self._breach:  # it gets no grace, in which it would take more
                self._cause = self._breach
            elif orders.stop or (limit is not None and now - self._started >= limit):
                self._cause = orders.stop or "time_limit"
                self._stopper = Stopper(self.process, signal_root=not self._limits.is_sandboxed)
                self._stopped_at = now
        if self._breach or now >= self._stopped_at + min(self._limits.grace_seconds, orders.grace_seconds):
            self._kill()
        elif self._stopper:
            self._stopper.sweep()
            self._terminated_ns = self._terminated_ns or time.time_ns() + _SIGNAL_DELAY_NS

    def _meters_breach(self) -> Cause | None:
        if breach := self._meter.memory_breach():
            return breach
        return "process_limit" if self._meter.went_past_processes(self._limits.processes) else None

    def _kill(self) -> None:
        send_signal(descendants_of(self.process), signal.SIGKILL)
        self._terminated_ns = None
