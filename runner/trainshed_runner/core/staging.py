"""What the steps that stage a replica have to work with."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from trainshed_runner.core.cache import Cache
from trainshed_runner.core.earlier_version import EarlierVersion, earlier_version
from trainshed_runner.core.replica_folders import ReplicaFolders

if TYPE_CHECKING:
    from trainshed_runner.core.environments.bytecode import Compiler


@dataclass(frozen=True)
class Staging:
    """A step raises BadInputError for what the user must mend, and UnavailableError to be tried again."""

    replica_folders: ReplicaFolders
    cache: Cache
    held: contextlib.ExitStack  # closed when the replica's processes have ended
    notice: Callable[[str], None]  # adds to the job's timeline
    write_log: Callable[[str], object]  # adds whole lines to the job's log
    checkpoint: Callable[[], None]  # raises once the job has been stopped; long steps call it often
    locks: list[int] = field(default_factory=list)  # descriptors that keep its folders in the cache
    keys: list[str] = field(default_factory=list)  # of those folders
    gives_way: Callable[[], bool] = field(default=lambda: False)  # whether a build must yield to running jobs
    compiler: "Compiler | None" = None  # without one, environments get no bytecode

    def cached(self, key: str, fill: Callable[[Path], object], *, grows: bool = False) -> Path:
        """A folder from the node's cache, which stays there while the replica runs."""
        folder = self.held.enter_context(self.cache.lease(key, fill, self.checkpoint, grows=grows))
        self.locks.append(self.held.enter_context(self.cache.hold(key)))
        self.keys.append(key)
        return folder

    def earlier_version(self, series: object, folder: Path) -> contextlib.AbstractContextManager[EarlierVersion]:
        """Without a sandbox a job can write to its data, and through a link to other versions. So each stands alone."""
        series = series if self.replica_folders.host.sandbox else folder
        return earlier_version(self.cache, series, folder, self.checkpoint)
