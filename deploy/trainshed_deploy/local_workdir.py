"""Keeps what a local run made beside its code, as a node does."""

from collections.abc import Sequence
from pathlib import Path

from trainshed.cli.output import say
from trainshed_proto.checkpoints import APART, WORKDIR
from trainshed_proto.units import counted
from trainshed_runner.core.replica_folders import ReplicaFolders
from trainshed_runner.outputs.walk import Listed, scan
from trainshed_runner.outputs.workdir import Workdir, WorkdirRules, move_into


def keep_workdirs(gang_folders: Sequence[ReplicaFolders], output: Path) -> None:
    taken = set[str]()
    for replica_folders in gang_folders:
        if not (rules := WorkdirRules.of(replica_folders.launch.spec.save_workdir, replica_folders.launch_spec)):
            continue
        workdir = Workdir(replica_folders.folder, rules)
        listed = (item for item in scan(workdir.folder, workdir.skips) if isinstance(item, Listed))
        paths = {item.disk_path for item in listed if workdir.has_made(item)}
        move_into(output, workdir.folder, paths - taken, under=WORKDIR)
        move_into(
            output, workdir.folder, paths & taken, under=f"{WORKDIR}/{APART}/{replica_folders.launch.replica.name}"
        )
        taken |= paths
    if taken:
        say(f"The job wrote {counted(len(taken), 'file')} beside its code. See {output / WORKDIR}.")
