"""The replicas that run on this machine. Each has an owner process, which outlives the stack or the node."""

import contextlib
import signal
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import psutil

from trainshed_runner.core.owners import REPLICAS_FOLDER, kill_owners, owners_in
from trainshed_runner.core.pods import pod_files_in
from trainshed_runner.core.side_work import clear_side_work
from trainshed_runner.forwarder.process import Forwarder
from trainshed_runner.journal import ReplicaState
from trainshed_shared.pods.pod import first_pids
from trainshed_shared.processes import send_signal


class Replicas:
    def __init__(self, node_folders: Iterable[Path]) -> None:
        self._folders = list(node_folders)

    def owners(self) -> dict[str, psutil.Process]:
        """By their replicas' keys."""
        return {key: owner for folder in self._folders for key, owner in owners_in(folder).items()}

    def pids(self) -> set[int]:
        """Of the processes that must go on for as long as the replicas do."""
        pods = first_pids(file for folder in self._folders for file in pod_files_in(folder / REPLICAS_FOLDER))
        processes: list[psutil.Process | None] = []
        for folder in self._folders:
            if owners := owners_in(folder):
                forwarder = Forwarder.read(folder)
                processes += [*owners.values(), forwarder.find() if forwarder else None]
        return pods | {process.pid for process in processes if process}

    def job_ids(self) -> list[str]:
        return jobs_of(self.owners())

    def stop(self, keeps_waiting: Callable[[], bool] = lambda: True) -> None:
        """Each gets SIGTERM and its grace period. What they leave is stored by a runner, now or at the next start."""
        while (owners := self.owners()) and keeps_waiting():
            send_signal(owners.values(), signal.SIGTERM)  # again, since a runner may still start one
            time.sleep(0.2)

    def kill(self) -> None:
        """Once their runner is gone. A killed owner cannot remove its replica's cgroups, so this does."""
        folders = [folder for node in self._folders for folder in (node / REPLICAS_FOLDER).glob("*")]
        kill_owners(*folders)
        for folder in folders:
            with contextlib.suppress(OSError, ValueError):
                ReplicaState.read(folder).setup.clear_away()
        self.clear_side_work()

    def clear_side_work(self) -> None:
        """What their runners were fetching or compiling, once those are gone."""
        for node in self._folders:
            clear_side_work(node)


def jobs_of(replica_keys: Iterable[str]) -> list[str]:
    return sorted({key.partition(".")[0] for key in replica_keys})
