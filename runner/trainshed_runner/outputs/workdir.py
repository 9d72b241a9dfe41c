"""What a job makes beside its code: which of it is saved, and putting it back for a resume."""

import marshal
import re
import shutil
import stat
from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath

from pydantic import BaseModel

from trainshed_launch.launch_spec import LaunchSpec
from trainshed_proto.credentials import is_credential_file
from trainshed_proto.globs import glob_matcher
from trainshed_runner.outputs.walk import Listed, scan
from trainshed_shared.folders import remove_tree

CODE_VOLUME = "code"
_BASELINE_FILE = "code.baseline"

_DERIVED_FOLDER = re.compile(
    r"(\A|/)(\.git|\.hg|\.svn|__pycache__|\.(mypy|pytest|ruff)_cache|\.ipynb_checkpoints|\.tox"
    r"|(site|dist)-packages|node_modules|\.eggs|[^/]+\.(egg|dist)-info|build/(lib|temp|bdist|scripts)[^/]*|CMakeFiles"
    # What libraries download.
    r"|\.cache|\.locks|(models|datasets|spaces)--[^/]+|hub/checkpoints|torch_extensions|nltk_data|scikit_learn_data"
    r"|tensorflow_datasets|\w*MNIST/raw|cifar-10-batches-py|cifar-100-python)\Z"
)
_DERIVED_FILE = re.compile(r"(\.(py[co]|o|so|whl|egg)|(\A|/)(\.git|core(\.\d+)?|cifar-100?-python\.tar\.gz))\Z")
# A folder that holds one of these is a virtual environment, a build's or a cache.
_MARKERS = frozenset({"pyvenv.cfg", "conda-meta", "CMakeCache.txt", "CACHEDIR.TAG"})


class WorkdirRules(BaseModel):
    globs: list[str] | None = None  # none keeps all
    aliases: list[str] = []  # the paths by which the job knows the folder
    mount_points: list[str] = []

    @classmethod
    def of(cls, save_workdir: bool | list[str], launch_spec: LaunchSpec) -> "WorkdirRules | None":
        targets = [mount.target for mount in launch_spec.mounts if mount.volume == CODE_VOLUME]
        if not save_workdir or not targets:
            return None
        placed = [*(mount.target for mount in launch_spec.mounts), *launch_spec.files]
        points = [str(path.relative_to(code)) for code in targets for path in placed if code in path.parents]
        globs = None if save_workdir is True else save_workdir
        return cls(globs=globs, aliases=list(map(str, targets)), mount_points=points)


def note_baseline(replica_folder: Path) -> None:
    """Once the code is in place. It is kept on disk, for the runner's successor."""
    files = (item for item in scan(replica_folder / CODE_VOLUME) if isinstance(item, Listed))
    (replica_folder / _BASELINE_FILE).write_bytes(marshal.dumps({item.path: _look(item) for item in files}))


def _look(item: Listed) -> tuple[int, int]:
    return item.status.st_size, item.status.st_mtime_ns


class Workdir:
    def __init__(self, replica_folder: Path, rules: WorkdirRules) -> None:
        self.folder, self.aliases = replica_folder / CODE_VOLUME, rules.aliases
        self._mount_points = set(rules.mount_points)
        self._wanted = glob_matcher(rules.globs) if rules.globs else None
        baseline = replica_folder / _BASELINE_FILE
        self._baseline: dict[str, tuple[int, int]] = marshal.loads(baseline.read_bytes()) if baseline.exists() else {}

    def skips(self, folder: str, names: Collection[str]) -> bool:
        return folder in self._mount_points or bool(_DERIVED_FOLDER.search(folder)) or not _MARKERS.isdisjoint(names)

    def has_made(self, item: Listed) -> bool:
        """Whether the job has made or changed it, and it is to be saved."""
        if self._baseline.get(path := item.path) == _look(item):
            return False
        if stat.S_ISDIR(item.status.st_mode) or path in self._mount_points:
            return False
        if _DERIVED_FILE.search(path) or is_credential_file(path):
            return False
        return not self._wanted or self._wanted(path)


def move_into(target: Path, source: Path, paths: Iterable[str], *, under: str = "") -> None:
    """Lays files over a folder's. What is in their way goes, and no link is followed."""
    folders = {PurePosixPath()}
    target.mkdir(exist_ok=True)
    for path in paths:
        inner = PurePosixPath(under, path)
        for parent in reversed(inner.parents) if inner.parent not in folders else ():
            if parent not in folders and ((target / parent).is_symlink() or not (target / parent).is_dir()):
                (target / parent).unlink(missing_ok=True)
                (target / parent).mkdir()
            folders.add(parent)
        if (target / inner).is_dir() and not (target / inner).is_symlink():
            remove_tree(target / inner)
        (target / inner).unlink(missing_ok=True)
        shutil.move(source / path, target / inner)
