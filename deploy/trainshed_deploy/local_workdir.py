"""Keeps what a local run made beside its code, as a node does."""

from collections.abc import Sequence
from pathlib import Path

from trainshed.cli.output import say
from trainshed_proto.checkpoints import APART, WORKDIR
from trainshed_proto.units import counted
from trainshed_runner.core.workspace import Workspace
from trainshed_runner.outputs.walk import Listed, scan
from trainshed_runner.outputs.workdir import Workdir, WorkdirRules, move_into


def keep_workdirs(workspaces: Sequence[Workspace], output: Path) -> None:
    taken = set[str]()
    for workspace in workspaces:
        if not (rules := WorkdirRules.of(workspace.launch.spec.save_workdir, workspace.recipe)):
            continue
        workdir = Workdir(workspace.folder, rules)
        listed = (item for item in scan(workdir.folder, workdir.skips) if isinstance(item, Listed))
        paths = {item.disk_path for item in listed if workdir.has_made(item)}
        move_into(output, workdir.folder, paths - taken, under=WORKDIR)
        move_into(output, workdir.folder, paths & taken, under=f"{WORKDIR}/{APART}/{workspace.launch.replica.name}")
        taken |= paths
    if taken:
        say(f"The job wrote {counted(len(taken), 'file')} beside its code. See {output / WORKDIR}.")
