"""Folders for work that belongs to no replica: a prefetch, or compiling an environment's modules."""

import contextlib
import secrets
from collections.abc import Iterator
from pathlib import Path

from trainshed_proto.launch import Launch
from trainshed_runner.core.host import Host
from trainshed_runner.core.replica_folders import ReplicaFolders, Setup
from trainshed_shared.folders import remove_tree

_SETUP = "side-work.json"


@contextlib.contextmanager
def side_folders(folder: Path, launch: Launch, host: Host) -> Iterator[ReplicaFolders]:
    """With a cgroup of their own. It is noted on disk, since a runner that is killed cannot remove it."""
    setup = Setup.on(host, launch)
    setup.cgroup = host.cgroup and host.cgroup.child(f"{folder.name}.{secrets.token_hex(8)}")
    remove_tree(folder)
    folder.mkdir()
    try:
        (folder / _SETUP).write_text(setup.model_dump_json(), encoding="utf-8")
        yield ReplicaFolders(folder, launch, host, setup)
    finally:
        remove_tree(folder)


def clear_side_work(node_folder: Path) -> None:
    """Once the runner that did it is gone. Its processes died with it."""
    for file in node_folder.glob(f"*/{_SETUP}"):
        with contextlib.suppress(OSError, ValueError):
            Setup.model_validate_json(file.read_bytes()).clear_away()
        remove_tree(file.parent)
