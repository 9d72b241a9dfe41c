"""Runs a local job's replicas side by side, by the same rules as on a cluster."""

import contextlib
import os
import shutil
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from trainshed.cli.output import say
from trainshed_deploy.programs.catalogue import cache_folder
from trainshed_launch.frameworks.catalogue import FRAMEWORKS
from trainshed_proto.launch import Endpoint, Outcome, Report
from trainshed_runner.core.cache import Cache
from trainshed_runner.core.environments.bytecode import Compiler
from trainshed_runner.core.environments.local_packages import add_built_files
from trainshed_runner.core.environments.staging import stage_environment
from trainshed_runner.core.execution import execute
from trainshed_runner.core.ports import hold_ports
from trainshed_runner.core.replica_folders import ReplicaFolders
from trainshed_runner.core.staging import Staging
from trainshed_scheduler.state.attempts.verdict import Member, patience, verdict

_LAST_LINES = 30


class _StoppedError(Exception):
    pass


def execute_locally(gang_folders: Sequence[ReplicaFolders]) -> Outcome:
    """Ctrl-C, a closed terminal and a closed pipe are each a stop, so the job gets its grace period."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # respect nohup
            signal.signal(number, lambda *_: stop.set())

    def give_up_if_stopped() -> None:
        if stop.is_set():
            raise _StoppedError

    spec = gang_folders[0].launch.spec
    cache = Cache(cache_folder() / "environments", shutil.disk_usage(cache_folder()).total // 5)
    with contextlib.ExitStack() as held:
        compiler = held.enter_context(contextlib.closing(Compiler(gang_folders[0].folder, gang_folders[0].host, cache)))
        try:
            for replica_folders in gang_folders:
                staging = Staging(replica_folders, cache, held, say, partial(_show, stop), give_up_if_stopped)
                staging = replace(staging, compiler=compiler)
                stage_environment(staging, replica_folders.volume("code") if spec.code else None)
                add_built_files(replica_folders)
        except _StoppedError:
            return Outcome(reason_code="stopped", reason="Stopped before it started.")
        ports = FRAMEWORKS[spec.framework].ports(spec)
        endpoints = [Endpoint(first_port=held.enter_context(hold_ports(ports)).first) for _ in gang_folders]
        for replica_folders in gang_folders:
            replica_folders.finish_staging()
            replica_folders.meet(endpoints)
            launch_spec = replica_folders.launch_spec  # here no runner saves the dumps and profiles
            collected = [*launch_spec.collected, *launch_spec.diagnostics]
            replica_folders.launch_spec = replace(launch_spec, collected=collected)
        return _run_all(gang_folders, stop)


def _run_all(gang_folders: Sequence[ReplicaFolders], stop: threading.Event) -> Outcome:
    members = [Member.of(replica_folders.launch, Report()) for replica_folders in gang_folders]
    give_up_at, stopped_by_us = float("inf"), False
    with ThreadPoolExecutor(len(gang_folders)) as pool, contextlib.ExitStack() as on_exit:
        on_exit.callback(stop.set)
        runs = [pool.submit(_run_one, replica_folders, stop) for replica_folders in gang_folders]
        while True:
            members = [
                member._replace(report=run.result()) if run.done() else member
                for member, run in zip(members, runs, strict=True)
            ]
            if all(member.report.outcome for member in members):
                return verdict(members, stop_asked=stop.is_set() and not stopped_by_us)
            if not stop.is_set() and (seconds := patience(members)) is not None:
                give_up_at = min(give_up_at, time.monotonic() + seconds)
                if stopped_by_us := time.monotonic() >= give_up_at:
                    stop.set()
            wait([run for run in runs if not run.done()], timeout=0.5, return_when=FIRST_COMPLETED)


def _run_one(replica_folders: ReplicaFolders, stop: threading.Event) -> Report:
    launch, last_lines, started_at = replica_folders.launch, deque[str](maxlen=_LAST_LINES), datetime.now(UTC)

    def write(text: str) -> None:
        if len(launch.peers) > 1:
            lines = text.removesuffix("\n").split("\n")
            last_lines.extend(lines)
            text = "".join(f"[{launch.replica.name}] {line}\n" for line in lines)
        _show(stop, text)

    outcome = execute(replica_folders, write, stop)
    return Report(outcome=outcome, started_at=started_at, ended_at=datetime.now(UTC), last_lines=list(last_lines))


def _show(stop: threading.Event, text: str) -> None:
    try:
        print(text, end="", flush=True)
    except OSError:
        stop.set()
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit would fail too
