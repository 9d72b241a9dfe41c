"""Carries out one replica's orders to suspend and to go on, in a thread beside its processes."""

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator

import psutil
from pydantic import BaseModel

from trainshed_proto.launch import Outcome
from trainshed_proto.limits import MIB
from trainshed_proto.suspension import Suspension, is_to_suspend
from trainshed_proto.units import format_size
from trainshed_runner.core.devices.model import DriverError
from trainshed_runner.owner.signals import is_still
from trainshed_runner.suspension.gpu_state import GpuState
from trainshed_shared.processes import descendants_of, send_signal

_LOOK_SECONDS = 0.05
_FREEZING_SECONDS = 60
_DRIVERS_OWN_MEMORY = 512 * MIB


class _CannotError(Exception):
    pass


class Suspended(BaseModel):
    """How far a replica is suspended. Its owner acts on this, and keeps it for the runner's successor."""

    suspended: bool = False
    moved: dict[int, int] = {}  # bytes of GPU state, by process
    extra_memory: int = 0  # what its memory limit must allow for


class Suspender:
    def __init__(
        self,
        stop: threading.Event,
        done: Suspension,
        report: Callable[[Suspension], object],
        tell_owner: Callable[[Suspended], object],
    ) -> None:
        self._stop, self._report, self._tell_owner = stop, report, tell_owner
        self._order, self._done = done.order, done
        self._news = threading.Event()
        self._killed = False
        self.state = Suspended()

    def obey(self, order: int) -> None:
        self._order = max(self._order, order)
        self._news.set()

    def notice_stop(self) -> None:
        self._news.set()

    def judge(self, outcome: Outcome) -> Outcome:
        return (
            Outcome(reason_code="stopped", reason="Stopped.", exit_code=outcome.exit_code) if self._killed else outcome
        )

    @contextlib.contextmanager
    def accompany(self, gpus: GpuState, allow_extra: Callable[[int], None], root: psutil.Process) -> Iterator[None]:
        """`allow_extra` raises the kernel's limit on its memory by so many bytes."""
        self._gpus, self._allow_extra, self._root, self._has_ended = gpus, allow_extra, root, False
        threading.Thread(target=self._serve, daemon=True).start()
        try:
            yield
        finally:
            self._has_ended = True
            self._news.set()

    def _serve(self) -> None:
        while not self._has_ended and not self._stop.is_set():
            if self._order > self._done.order and not self._done.failure:
                self._carry_out(self._order)
            else:
                self._news.wait()
                self._news.clear()
        # Its GPUs may be another job's by now. Without them, a script would only hang while it saves.
        if self.state.moved and not self._has_ended:
            self._killed = True
            send_signal(descendants_of(self._root), signal.SIGKILL)
        self._change(suspended=False)

    def _change(self, **changes: object) -> None:
        self.state = self.state.model_copy(update=changes)
        self._tell_owner(self.state)

    def _carry_out(self, order: int) -> None:
        try:
            self._suspend() if is_to_suspend(order) else self._go_on()
        except (_CannotError, DriverError, OSError) as error:
            what = "be suspended" if is_to_suspend(order) else "go on"
            self._done = self._done.model_copy(update={"failure": f"It could not {what}: {error}"})
            if is_to_suspend(order):
                with contextlib.suppress(DriverError):
                    self._go_on()  # so that it can use its grace period
        else:
            self._done = Suspension(order=order, moved_memory=sum(self.state.moved.values()))
        if not self._has_ended:
            self._report(self._done)

    def _suspend(self) -> None:
        held = {} if self.state.suspended else self._gpus.held_by(self._pids())
        if held:
            needed, free = sum(held.values()) + _DRIVERS_OWN_MEMORY, psutil.virtual_memory().available
            if needed > free:
                raise _CannotError(
                    f"its GPU state needs {format_size(needed)}, and its node has {format_size(free)} free."
                )
            self._allow_extra(needed)
            self._change(moved=self.state.moved | held, extra_memory=needed)
            self._gpus.move_off(held)  # the driver works through a thread of each process, which must be awake
        self._change(suspended=True)
        deadline = time.monotonic() + _FREEZING_SECONDS
        while not all(map(is_still, descendants_of(self._root))):
            if time.monotonic() > deadline:
                raise _CannotError(f"one of its processes had not stopped after {_FREEZING_SECONDS}s.")
            time.sleep(_LOOK_SECONDS)
        if self._gpus.is_used_by(self._pids() - self.state.moved.keys()):
            raise _CannotError("one of its processes began to use a GPU meanwhile.")

    def _go_on(self) -> None:
        self._change(suspended=False)
        self._gpus.move_back(self.state.moved.keys() & self._pids())
        if self.state.moved:
            self._change(moved={}, extra_memory=0)
            with contextlib.suppress(OSError):  # a kernel that refuses leaves the higher limit
                self._allow_extra(0)

    def _pids(self) -> set[int]:
        return {process.pid for process in (self._root, *descendants_of(self._root))}
