"""Fills a folder with files whose names users chose."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Protocol

from trainshed_shared.writers import SMALL_BYTES, Writers, write_file


class Described(Protocol):
    path: str
    size: int
    executable: bool
    target: str | None

    @property
    def type(self) -> str: ...


class FolderWriter:
    """Writes checked paths into an empty folder. Links come last, so nothing is written through one."""

    def __init__(self, root: Path, checkpoint: Callable[[], None], writers: Writers | None = None) -> None:
        self._root, self._checkpoint, self._writers = str(root), checkpoint, writers
        self._folders = {""}
        self._links: dict[str, str] = {}

    def write(self, file: Described, content: Iterable[bytes], modified_ns: int = 0) -> None:
        self._checkpoint()
        self._make_folder(file.path if file.type == "folder" else file.path.rpartition("/")[0])
        if file.type == "link":
            self._links[file.path] = file.target or ""
        elif file.type == "file":
            path = f"{self._root}/{file.path}"
            if self._writers and file.size <= SMALL_BYTES:
                self._writers.write_file(path, file.executable, content, modified_ns)
            else:
                write_file(path, file.executable, self._with_checkpoints(content), modified_ns)

    def finish(self) -> None:
        for path, target in self._links.items():
            Path(self._root, path).symlink_to(target)

    def _with_checkpoints(self, content: Iterable[bytes]) -> Iterator[bytes]:
        for data in content:
            self._checkpoint()
            yield data

    def _make_folder(self, path: str) -> None:
        if path not in self._folders:
            self._make_folder(path.rpartition("/")[0])
            (folder := Path(self._root, path)).mkdir()
            folder.chmod(0o755)  # whatever the umask, since jobs may run as another user
            self._folders.add(path)
