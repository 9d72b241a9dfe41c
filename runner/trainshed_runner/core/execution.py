"""Runs a staged replica to its end, within its limits, and says why it ended."""

import contextlib
import fcntl
import os
import select
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import psutil

from trainshed_proto.launch import Outcome, ReasonCode
from trainshed_proto.limits import MIB
from trainshed_proto.units import format_duration, format_size, parse_duration
from trainshed_runner.core.aftermath import conclude
from trainshed_runner.core.cgroups import Cgroup
from trainshed_runner.core.failures import LogTail
from trainshed_runner.core.log_lines import LogLines
from trainshed_runner.core.replica_folders import Invocation, ReplicaFolders
from trainshed_runner.core.signals import Freezer, Stopper
from trainshed_runner.core.watchdog import Watchdog
from trainshed_shared.processes import descendants_of, send_signal
from trainshed_shared.sandbox import Sandbox

_CHECK_SECONDS = 0.1
_ALERT_SECONDS = 1  # after a stop or a freeze, the checks come at their usual rate for this long
_SIGNAL_DELAY_NS = 5_000_000  # by then a process without a handler has stopped writing
_GATHER_SECONDS = 0.005  # reading each tiny write at once would slow the writer down


# Something that goes on beside the job's processes, for as long as they live. It is given the outermost.
Companion = Callable[[psutil.Process], contextlib.AbstractContextManager[object]]


def execute(
    replica_folders: ReplicaFolders,
    write: Callable[[str], object],
    stop: threading.Event,
    companions: Sequence[Companion] = (),
    frozen: Callable[[], bool] = lambda: False,
    extra_memory: Callable[[], int] = lambda: 0,
) -> Outcome:
    """Blocks. The sandbox dies with the calling thread, so nothing is left if the runner is killed.

    While `frozen` says so the processes stand still, and so do the time limit and the grace period.
    """
    launch, host = replica_folders.launch, replica_folders.host
    with contextlib.ExitStack() as stack:
        invocation = stack.enter_context(replica_folders.invocation())
        cgroup = host.cgroup.child(launch.replica.key) if host.cgroup else None
        if cgroup:
            stack.callback(cgroup.remove)
            cgroup.create(launch.allocation)
            invocation = replace(invocation, argv=cgroup.joining(invocation.argv))
        output, job_end = os.pipe()
        stack.callback(os.close, output)
        with contextlib.suppress(AttributeError, OSError):
            fcntl.fcntl(output, fcntl.F_SETPIPE_SZ, MIB)
        process = stack.enter_context(running(invocation, host.sandbox, job_end))
        alarm = stack.enter_context(host.pace.running(lambda: (stop.is_set(), frozen())))
        for companion in companions:
            stack.enter_context(companion(process))
        outcome = _Execution(replica_folders, process, cgroup, stop, frozen, extra_memory).watch(output, alarm, write)
    return conclude(replica_folders, outcome)


@contextlib.contextmanager
def running(invocation: Invocation, sandbox: Sandbox | None, pipe_end: int) -> Iterator[psutil.Popen]:
    """The process takes over `pipe_end` for its output. Whatever still runs at the end is killed."""
    try:
        if sandbox:
            sandbox.hand_over(pipe_end)  # or it could not open /dev/stdout
        process = invocation.start(pipe_end)
    finally:
        os.close(pipe_end)
    try:
        yield process
    finally:
        while process.poll() is None:
            send_signal(descendants_of(process), signal.SIGKILL)
            time.sleep(_GATHER_SECONDS)


class _Execution:
    def __init__(
        self,
        replica_folders: ReplicaFolders,
        process: psutil.Popen,
        cgroup: Cgroup | None,
        stop: threading.Event,
        frozen: Callable[[], bool],
        extra_memory: Callable[[], int],
    ) -> None:
        self._launch, self._process, self._stop = replica_folders.launch, process, stop
        self._sandboxed = replica_folders.host.sandbox is not None
        self._frozen, self._freezer = frozen, Freezer(process)
        self._extra_memory = extra_memory
        self._pace = replica_folders.host.pace
        self._started = self._measured_at = time.monotonic()
        self._limits = cgroup or Watchdog(process, self._launch.allocation, self._started)
        self._cause: ReasonCode | None = None
        self._tail = LogTail()
        self._stopper: Stopper | None = None
        self._kill_at = float("inf")
        self._terminated_ns: int | None = None

    def watch(self, output: int, alarm: int, write: Callable[[str], object]) -> Outcome:
        lines = LogLines(self._launch.spec.secret_env.values())
        poller = select.poll()
        poller.register(output, select.POLLIN)
        poller.register(alarm, select.POLLIN)
        next_check, alert_until = self._started + _CHECK_SECONDS, 0.0
        while True:
            data, ready = b"", dict(poller.poll(1000 * max(0, next_check - time.monotonic())))
            # The first process holds the pipe open, so its end means that all have ended.
            if output in ready and not (data := os.read(output, MIB)):
                break
            now = time.monotonic()
            if alarm in ready and os.read(alarm, 1):
                next_check, alert_until = now, now + _ALERT_SECONDS
            if text := lines.feed(data, now):
                write(text)
                self._tail.feed(text)
            if now >= next_check:
                if self._frozen():
                    self._freezer.freeze(now)
                else:
                    self._freezer.thaw(now)
                    self._check(self._freezer.waking_time(now))
                is_alert = now < alert_until or self._cause
                next_check = now + (_CHECK_SECONDS if is_alert else self._pace.pause(_CHECK_SECONDS))
            if 0 < len(data) < MIB // 32:
                time.sleep(_GATHER_SECONDS)
        if text := lines.close():
            write(text)
            self._tail.feed(text)
        return self._outcome(self._process.wait() or 0)

    def _check(self, now: float) -> None:
        is_out_of_memory = self._cause == "out_of_memory"
        if now >= self._measured_at + self._pace.pause(_CHECK_SECONDS) / 2:
            if isinstance(self._limits, Watchdog):
                self._limits.check(now, self._extra_memory())
            self._measured_at, is_out_of_memory = now, self._limits.ran_out_of_memory()
        limit = self._launch.time_limit
        if self._cause is None:
            if is_out_of_memory:
                self._cause = "out_of_memory"
            elif self._stop.is_set() or (limit is not None and now - self._started >= limit):
                self._cause = "stopped" if self._stop.is_set() else "time_limit"
                self._stopper = Stopper(self._process, signal_root=not self._sandboxed)
                self._kill_at = now + parse_duration(self._launch.spec.stop_grace)
        if now >= self._kill_at or is_out_of_memory:
            send_signal(descendants_of(self._process), signal.SIGKILL)
            self._terminated_ns = None
        elif self._stopper:
            self._stopper.sweep()
            self._terminated_ns = self._terminated_ns or time.time_ns() + _SIGNAL_DELAY_NS

    def _outcome(self, status: int) -> Outcome:
        exit_code = status if status >= 0 else 128 - status
        cause = self._cause or ("out_of_memory" if self._limits.ran_out_of_memory() else None)
        if cause is None and exit_code != 0:
            cause = "signal" if exit_code - 128 in set(signal.Signals) else "exit_code"
        reason = self._explain(cause, exit_code)
        if cause in ("exit_code", "signal") and (explanation := self._tail.explanation()):
            reason = f"{reason} {explanation}"
        return Outcome(reason_code=cause, reason=reason, exit_code=exit_code, terminated_ns=self._terminated_ns)

    def _explain(self, cause: ReasonCode | None, exit_code: int) -> str | None:
        match cause:
            case "out_of_memory":
                limit = format_size(self._launch.allocation.memory)
                return f"Out of memory: the job went past its {limit}. Raise `resources.memory`."
            case "time_limit":
                limit = format_duration(parse_duration(self._launch.spec.max_runtime or "0"))
                return f"The job reached its time limit of {limit}. Raise `max_runtime`, if its queue permits."
            case "signal":
                number = signal.Signals(exit_code - 128)
                return f"The command was ended by signal {number.name} ({signal.strsignal(number)})."
            case "exit_code":
                hint = {126: ": a program could not be executed", 127: ": a program was not found"}
                return f"The command exited with code {exit_code}{hint.get(exit_code, '')}."
            case "stopped":
                return "Stopped."
        return None
