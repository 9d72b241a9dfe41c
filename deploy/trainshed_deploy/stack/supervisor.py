"""Starts the stack's processes in order, restarts one that dies, and leaves none behind but the jobs."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import psutil

from trainshed_deploy.stack.child import Child, WindDown
from trainshed_deploy.stack.home import Home
from trainshed_deploy.stack.process_list import ProcessList, Stop, end_family
from trainshed_deploy.stack.spawn import failure_of, start
from trainshed_proto.units import counted, format_size
from trainshed_shared.process_marks import ProcessMark
from trainshed_shared.processes import adopt_orphans, children_of, send_signal

_START_SECONDS = 180
_STOP_SECONDS = 20
_ANNOUNCING_SECONDS = 30
_FAILED_STARTS = 3
_CHECK_SECONDS, _FAILED_CHECKS = 10, 3


@dataclass
class _Running:
    child: Child
    process: subprocess.Popen[bytes] | None = None
    ready: bool = False
    failures: int = 0  # in a row, each soon after its start
    started_at: float = 0
    start_after: float = 0
    check_after: float = 0
    failed_checks: int = 0  # in a row


def report(message: str) -> None:
    with contextlib.suppress(OSError):  # a closed terminal must not end the stack abruptly
        print(message, file=sys.stderr, flush=True)


class Supervisor:
    def __init__(self, home: Home, children: Sequence[Child], process_list: ProcessList) -> None:
        self._home, self._process_list = home, process_list
        self._all = {child.name: _Running(child) for child in children}
        self._reserve, self._replicas = home.reserve, home.replicas()
        self._how_to_stop: Stop | None = None
        self._list_is_stale, self._is_starting = False, True

    def run(
        self,
        on_ready: Callable[[], None],
        wind_down: WindDown,
        chore: Callable[["Supervisor"], None] = lambda _: None,
        meanwhile: Callable[[], None] = lambda: None,
    ) -> None:
        """Returns after a `Stop` signal or SIGHUP. A start that fails or is interrupted ends no job.

        `meanwhile` is called once, while the first children start. `chore` is called often, once all have been ready.
        """
        adopt_orphans()
        for number in (*Stop, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # respect nohup
                signal.signal(number, self._ask_to_stop)
        deadline = time.monotonic() + _START_SECONDS
        try:
            self._tend_all(list(self._all.values()))
            meanwhile()
            while not self._how_to_stop:
                self._tend_all(list(self._all.values()))
                if not self._is_starting:
                    with contextlib.suppress(OSError):  # a full disk must not end the stack
                        chore(self)
                waiting = [running for running in self._all.values() if not running.ready]
                if self._is_starting and not waiting:
                    self._process_list.ready, self._is_starting = True, False
                    self._write_process_list()
                    on_ready()
                elif self._is_starting and time.monotonic() > deadline:
                    late = next((each for each in waiting if each.started_at), waiting[0])
                    raise failure_of(self._home, late.child.name, f"was not ready after {_START_SECONDS}s")
                time.sleep(0.02 if waiting else 0.5)
            if not self._is_starting and self._how_to_stop != Stop.KILL_JOBS:
                self._wind_down(wind_down)
        finally:
            self._stop_all()

    def reload(self, name: str) -> bool:
        """Prepare a child again, and send it SIGHUP. False if it is not ready for that."""
        running = self._all[name]
        if not (running.process and running.ready):
            return False
        running.child.prepare()
        running.process.send_signal(signal.SIGHUP)
        return True

    def replace(self, which: Callable[[Child], bool], successors: Callable[[], Sequence[Child]]) -> None:
        """Stop some children. Their namesakes among the successors, made only then, take their places."""
        self._stop_in_order([each for each in self._all.values() if which(each.child)])
        self._all |= {child.name: _Running(child) for child in successors() if which(child)}

    def _ask_to_stop(self, number: int, _frame: object) -> None:
        """Once it is keeping jobs, only KILL_JOBS changes its mind."""
        asked = Stop.KEEP_JOBS if number == signal.SIGHUP else Stop(number)
        if asked == Stop.END_JOBS == self._how_to_stop and self._process_list.ending_jobs:
            self._how_to_stop = Stop.KILL_JOBS
        elif asked == Stop.KILL_JOBS or self._how_to_stop in (None, Stop.END_JOBS):
            self._how_to_stop = asked

    def _wind_down(self, plan: WindDown) -> None:
        self._process_list.ready = False
        self._write_process_list()
        if plan.starts_jobs:
            self._stop([self._all.pop(plan.starts_jobs)])
        count = plan.count_jobs()
        if self._how_to_stop == Stop.END_JOBS:
            self._end_jobs(plan.shutdown, count)
        elif self._how_to_stop == Stop.KEEP_JOBS and count:
            self._announce_stop(replace(plan.shutdown, argv=[*plan.shutdown.argv, "--keep-jobs"]))

    def _end_jobs(self, shutdown: Child, count: int) -> None:
        def keeps_waiting() -> bool:
            self._tend_all(others)
            return self._how_to_stop == Stop.END_JOBS

        others = list(self._all.values())
        self._process_list.ending_jobs = count or len(self._replicas.job_ids())
        if not self._process_list.ending_jobs:
            return
        self._write_process_list()
        jobs = counted(self._process_list.ending_jobs, "job")
        report(f"Waiting for {jobs} to stop and save. Ctrl-C again does not wait.")
        if count:
            self._all[shutdown.name] = ender = _Running(shutdown)
            self._start(ender)
            while ender.process and ender.process.poll() is None and keeps_waiting():
                time.sleep(0.1)
        self._replicas.stop(keeps_waiting)  # those that it could not reach, as without the database

    def _announce_stop(self, shutdown: Child) -> None:
        """If that fails, some jobs are frozen until the next start, which is safe."""
        self._all[shutdown.name] = announcer = _Running(shutdown)
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            self._start(announcer)
            if announcer.process:
                announcer.process.wait(_ANNOUNCING_SECONDS)

    def _tend_all(self, group: Sequence[_Running]) -> None:
        self._reap()
        if self._is_starting:
            self._reserve.release_for_a_start()
        elif released := self._reserve.adjust():
            left = format_size(self._reserve.size)
            report(f"  The disk is full. {format_size(released)} of the reserve were released, and {left} are left.")
        if self._list_is_stale:
            self._write_process_list()
        for running in group:
            self._tend(running)

    def _tend(self, running: _Running) -> None:
        child = running.child
        if running.process is None:
            awaited = child.after + (child.yields_to if self._is_starting and not running.started_at else ())
            if time.monotonic() >= running.start_after and all(self._all[name].ready for name in awaited):
                self._start(running)
        elif running.process.poll() is not None:
            self._bury(running, running.process.returncode)
        elif not running.ready and child.is_ready():
            running.ready = True
            report(f"  {child.name} is ready")
        elif running.ready and child.is_working and time.monotonic() >= running.check_after:
            self._check(running, running.process, child.is_working)
        else:
            child.tidy()

    def _check(self, running: _Running, process: subprocess.Popen[bytes], is_working: Callable[[], bool]) -> None:
        is_paused = psutil.Process(process.pid).status() == psutil.STATUS_STOPPED  # on purpose, by somebody
        running.failed_checks = 0 if is_paused or is_working() else running.failed_checks + 1
        running.check_after = time.monotonic() + (1 if running.failed_checks else _CHECK_SECONDS)
        if running.failed_checks >= _FAILED_CHECKS:
            running.failed_checks = 0
            report(f"  {running.child.name} has stopped working")
            process.kill()

    def _start(self, running: _Running) -> None:
        running.started_at = time.monotonic()
        try:
            # Later, Trainshed may have been upgraded, and a fork would mix two versions.
            running.process = start(self._home, running.child, may_fork=self._is_starting)
        except OSError as error:  # such as a disk too full for its configuration
            if self._is_starting:
                raise
            self._back_off(running)
            report(f"  {running.child.name} could not be started, and will be tried again: {error}")
            return
        self._process_list.children = self._process_list.children | {
            running.child.name: ProcessMark.of(running.process.pid)
        }
        self._write_process_list()

    def _write_process_list(self) -> None:
        try:
            self._process_list.write(self._home)
            self._list_is_stale = False
        except OSError:  # a full disk must not end the stack
            self._list_is_stale = True

    def _back_off(self, running: _Running) -> None:
        failed_to_start = time.monotonic() - running.started_at < 30 and not running.ready
        running.failures = running.failures + 1 if failed_to_start else 1
        running.process, running.ready = None, False
        running.start_after = time.monotonic() + min(2 ** min(running.failures, 6) / 4, 15)

    def _bury(self, running: _Running, status: int) -> None:
        name = running.child.name
        end_family(self._process_list.children[name])
        self._back_off(running)
        if self._is_starting and running.failures >= _FAILED_STARTS:
            raise failure_of(self._home, name, f"keeps exiting with status {status}")
        report(f"  {name} exited with status {status} and will be restarted; see {self._home.log(name)}")
        for other in self._all.values():
            if other.child.restarts_with == name and other.process:
                other.process.kill()

    def _reap(self) -> None:
        """Collect the orphans that we adopted, and leave our own children to their Popen objects."""
        ours = {running.process.pid for running in self._all.values() if running.process}
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)) and ended.si_pid not in ours:
                os.waitpid(ended.si_pid, 0)

    def _stop(self, group: Sequence[_Running]) -> None:
        processes = [(each.child, each.process) for each in group if each.process]
        for child, process in processes:
            process.send_signal(child.stop_signal)
        deadline = time.monotonic() + _STOP_SECONDS
        for child, process in processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(max(0, deadline - time.monotonic()))
            end_family(self._process_list.children[child.name])

    def _stop_in_order(self, group: Sequence[_Running]) -> None:
        for holds_data in (False, True):
            self._stop([each for each in group if each.child.holds_data == holds_data])

    def _stop_all(self) -> None:
        self._process_list.ready = False  # or an `up` at this moment would call the stack running
        self._process_list.ending_jobs = 0
        self._write_process_list()
        self._stop_in_order(list(self._all.values()))
        if self._how_to_stop == Stop.KILL_JOBS:
            self._replicas.kill()
        while strays := self._strays():  # what each leaves comes to us in turn
            send_signal(strays, signal.SIGKILL)
            for stray in strays:
                with contextlib.suppress(ChildProcessError):
                    os.waitpid(stray.pid, 0)
        self._replicas.clear_side_work()
        self._process_list.clear_away(self._home)

    def _strays(self) -> list[psutil.Process]:
        """The orphans that have come to us, except the replicas' owners and pods."""
        orphans = children_of(psutil.Process())
        spared = self._replicas.pids()
        return [orphan for orphan in orphans if orphan.pid not in spared]
