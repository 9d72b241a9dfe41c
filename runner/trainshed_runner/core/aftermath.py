"""What is done once the command has ended: folders are collected, and a failure gets its reason."""

import os
import shutil
from pathlib import PurePosixPath

from trainshed_launch.launch_spec import RUN_VOLUME
from trainshed_launch.shell import failed_line
from trainshed_proto.fields import as_message
from trainshed_proto.launch import Outcome
from trainshed_runner.core.log_lines import LogLines
from trainshed_runner.core.replica_folders import ReplicaFolders
from trainshed_runner.core.volumes import read_start

_REASON_CHARACTERS = 1024  # as on SageMaker
_READ_BYTES = 2**17  # more than any secret, which must be seen whole to be masked


def conclude(replica_folders: ReplicaFolders, outcome: Outcome) -> Outcome:
    _collect(replica_folders)
    if outcome.reason_code not in ("exit_code", "signal"):
        return outcome
    reason = _written_reason(replica_folders) or f"{outcome.reason} {_failed_line(replica_folders)}".strip()
    return outcome.model_copy(update={"reason": reason})


def _failed_line(replica_folders: ReplicaFolders) -> str:
    def read_note(name: str) -> str:
        return read_start(replica_folders.volume(RUN_VOLUME), PurePosixPath(name), _READ_BYTES).decode(errors="replace")

    return _fit_to_show(
        replica_folders, failed_line(replica_folders.launch_spec, replica_folders.shell, read_note).encode()
    )


def _written_reason(replica_folders: ReplicaFolders) -> str:
    for name in replica_folders.launch_spec.failure_files:
        volume, _, inner = name.partition("/")
        if text := _fit_to_show(
            replica_folders, read_start(replica_folders.volume(volume), PurePosixPath(inner), _READ_BYTES)
        ):
            return text
    return ""


def _fit_to_show(replica_folders: ReplicaFolders, data: bytes) -> str:
    lines = LogLines(replica_folders.launch.spec.secret_env.values())
    return as_message((lines.feed(data, 0) + lines.close()).strip()[:_REASON_CHARACTERS])


def _collect(replica_folders: ReplicaFolders) -> None:
    """Made only now, since scripts take anything in their output folder for a sign that they are resuming."""
    replica, output = replica_folders.launch.replica, replica_folders.volume("output")
    for volume in replica_folders.launch_spec.collected:
        names = [volume] if len(replica_folders.launch.peers) == 1 else []
        names.append(f"{volume}-{replica.name}-{replica.attempt}")
        free = next((name for name in names if not os.path.lexists(output / name)), None)
        if free and any(replica_folders.volume(volume).iterdir()):
            shutil.move(replica_folders.volume(volume), output / free)
