"""What git knows about a local folder."""

import logging
import os
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from trainshed_proto.lfs import LfsPointer

log = logging.getLogger("trainshed")

_SUBMODULE = b"160000"
_OF_ANOTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")  # set when we run in a hook


@dataclass
class Checkout:
    """Its paths are absolute. Outside a repository it tracks nothing."""

    folder: Path
    tracked: set[str] = field(default_factory=set)  # with the folders that hold them
    submodules: set[str] = field(default_factory=set)

    @classmethod
    def read(cls, folder: Path) -> "Checkout":
        checkout = cls(folder)
        if repository_of(folder) is None:
            return checkout
        try:
            records = _git(folder, "ls-files", "--stage", "-z").split(b"\0")[:-1]
        except (OSError, subprocess.CalledProcessError) as error:
            cause = error.strerror if isinstance(error, OSError) else os.fsdecode(error.stderr).partition("\n")[0]
            log.warning("Git cannot list what it tracks in %s (%s). Those files are taken as untracked.", folder, cause)
            return checkout
        for record in records:
            path = str(folder / os.fsdecode(record.partition(b"\t")[2]))
            if record.startswith(_SUBMODULE):
                checkout.submodules.add(path)
            while path and path not in checkout.tracked:
                checkout.tracked.add(path)
                path = path.rpartition(os.sep)[0]
        return checkout

    def lfs_content(self, pointer: LfsPointer) -> Path | None:
        """Where the repository has it, if it was fetched but not checked out."""
        if not self.tracked:
            return None
        store = self.folder / os.fsdecode(_git(self.folder, "rev-parse", "--git-common-dir")).rstrip("\n") / "lfs"
        file = store / "objects" / pointer.oid[:2] / pointer.oid[2:4] / pointer.oid
        return file if file.is_file() and file.stat().st_size == pointer.size else None


def repository_of(folder: Path) -> Path | None:
    return next((path for path in (folder, *folder.parents) if (path / ".git").exists()), None)


def _git(folder: Path, *arguments: str) -> bytes:
    variables = {name: value for name, value in os.environ.items() if name not in _OF_ANOTHER_REPOSITORY}
    command = ["git", "-c", "core.fsmonitor=", *arguments]  # a monitor is a program that the repository names
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, check=True).stdout
