"""Starting a detached stack, finding it, and stopping it."""

import contextlib
import os
import signal
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from trainshed_deploy.stack import forks
from trainshed_deploy.stack.home import Home
from trainshed_deploy.stack.options import StackOptions
from trainshed_deploy.stack.process_list import ProcessList, Stop
from trainshed_deploy.systemd import Unit, require_jobs_spared
from trainshed_proto.errors import TrainshedError
from trainshed_proto.units import counted
from trainshed_shared.processes import is_alive, send_signal

_SHUTDOWN_SECONDS = 120


def running_stack(home: Home) -> ProcessList | None:
    process_list = ProcessList.read(home)
    return process_list if process_list and process_list.supervisor.find() else None


def start_detached(home: Home, options: StackOptions, say: Callable[[str], None], *, outlive_us: bool = True) -> None:
    """Returns once the stack is ready. Ctrl-C before then stops it, and ends no job."""
    arguments = ["trainshed_deploy.stack.serve", str(home.path), options.model_dump_json()]
    if not detach(home, arguments, home.log("stack"), say, outlive_us=outlive_us):
        raise TrainshedError("The stack did not start. `trainshed doctor` may tell more.")


def detach(home: Home, arguments: list[str], log: Path, say: Callable[[str], None], *, outlive_us: bool = True) -> bool:
    """Runs the module of a supervisor until its children are ready. False if it exits instead."""
    with log.open("w") as output:
        ends_with_us = None if outlive_us else signal.Signals(Stop.END_JOBS)
        supervisor = forks.spawn(forks.python(*arguments), dict(os.environ), output, parent_death_signal=ends_with_us)
    try:
        with log.open() as progress:
            while True:
                process_list, exited = running_stack(home), supervisor.poll() is not None
                for line in progress.readlines():
                    say(line.rstrip("\n"))
                if exited or (process_list and process_list.ready):
                    return not exited
                time.sleep(0.05)
    except KeyboardInterrupt:
        supervisor.terminate()
        supervisor.wait()
        raise


def start_unit(home: Home, unit: Unit) -> bool:
    """Returns once its children are ready. False if systemd is not the one to start them."""
    if not unit.start():
        return False
    while not wait_until_ready(home):
        if not unit.is_running():
            raise TrainshedError(f"It did not start, and systemd keeps trying. See `journalctl --unit {unit.name}`.")
        time.sleep(0.2)
    return True


def wait_until_ready(home: Home) -> bool:
    """False if no stack runs, or if one that was starting has given up."""
    while (process_list := running_stack(home)) and not process_list.ready:
        time.sleep(0.1)
    return process_list is not None


def stop(home: Home, how: Stop, say: Callable[[str], None] = lambda _: None, unit: Unit | None = None) -> bool:
    """Returns whether a stack or a node was running."""
    if supervisor := supervisor_of(home):
        if how == Stop.KEEP_JOBS:
            require_jobs_spared(supervisor.pid)
        # A second SIGINT would not wait for the jobs.
        if not (how == Stop.END_JOBS and (process_list := ProcessList.read(home)) and process_list.ending_jobs):
            send_signal([supervisor], how)
        _await_exit(supervisor, home, say if how == Stop.END_JOBS else None)
    if unit:
        unit.stop()
    clear_remains(home)
    if how != Stop.KEEP_JOBS and (jobs := (replicas := home.replicas()).job_ids()):
        with home.exclusively():
            say(f"Ending {counted(len(jobs), 'job')} that ran on. The next start stores the files.")
            if how == Stop.END_JOBS:
                replicas.stop()
            replicas.kill()
    return supervisor is not None


def supervisor_of(home: Home) -> psutil.Process | None:
    process_list = ProcessList.read(home)
    return process_list.supervisor.find() if process_list else None


def clear_remains(home: Home) -> None:
    if remains := ProcessList.read(home):
        with home.exclusively():
            remains.clear_away(home)


def _await_exit(supervisor: psutil.Process, home: Home, say: Callable[[str], None] | None) -> None:
    """Without `say`, jobs get no time."""
    deadline, has_said = time.monotonic() + _SHUTDOWN_SECONDS, False
    while is_alive(supervisor):
        if say and (process_list := ProcessList.read(home)) and process_list.ending_jobs:
            if not has_said:
                say(f"Waiting for {counted(process_list.ending_jobs, 'job')} to stop and save. --now does not wait.")
            deadline, has_said = time.monotonic() + _SHUTDOWN_SECONDS, True
        if time.monotonic() > deadline:
            send_signal([supervisor], signal.SIGKILL)
        time.sleep(0.05)
    with contextlib.suppress(psutil.Error):
        supervisor.wait(0)  # reap it, if it is our child
