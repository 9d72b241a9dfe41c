"""What is done once the command has ended: folders are collected, and a failure gets its reason."""

import os
import shutil
from pathlib import PurePosixPath

from trainshed_launch.recipe import RUN_VOLUME
from trainshed_launch.shell import failed_line
from trainshed_proto.fields import as_message
from trainshed_proto.launch import Outcome
from trainshed_runner.core.log_lines import LogLines
from trainshed_runner.core.volumes import read_start
from trainshed_runner.core.workspace import Workspace

_REASON_CHARACTERS = 1024  # as on SageMaker
_READ_BYTES = 2**17  # more than any secret, which must be seen whole to be masked


def conclude(workspace: Workspace, outcome: Outcome) -> Outcome:
    _collect(workspace)
    if outcome.reason_code not in ("exit_code", "signal"):
        return outcome
    reason = _written_reason(workspace) or f"{outcome.reason} {_failed_line(workspace)}".strip()
    return outcome.model_copy(update={"reason": reason})


def _failed_line(workspace: Workspace) -> str:
    def read_note(name: str) -> str:
        return read_start(workspace.volume(RUN_VOLUME), PurePosixPath(name), _READ_BYTES).decode(errors="replace")

    return _fit_to_show(workspace, failed_line(workspace.recipe, workspace.shell, read_note).encode())


def _written_reason(workspace: Workspace) -> str:
    for name in workspace.recipe.failure_files:
        volume, _, inner = name.partition("/")
        if text := _fit_to_show(workspace, read_start(workspace.volume(volume), PurePosixPath(inner), _READ_BYTES)):
            return text
    return ""


def _fit_to_show(workspace: Workspace, data: bytes) -> str:
    lines = LogLines(workspace.launch.spec.secret_env.values())
    return as_message((lines.feed(data, 0) + lines.close()).strip()[:_REASON_CHARACTERS])


def _collect(workspace: Workspace) -> None:
    """Made only now, since scripts take anything in their output folder for a sign that they are resuming."""
    replica, output = workspace.launch.replica, workspace.volume("output")
    for volume in workspace.recipe.collected:
        names = [volume] if len(workspace.launch.peers) == 1 else []
        names.append(f"{volume}-{replica.name}-{replica.attempt}")
        free = next((name for name in names if not os.path.lexists(output / name)), None)
        if free and any(workspace.volume(volume).iterdir()):
            shutil.move(workspace.volume(volume), output / free)
