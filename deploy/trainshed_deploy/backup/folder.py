"""A backup's folder. Every later version must be able to restore it."""

import contextlib
import hashlib
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, Field

from trainshed_proto.errors import BadInputError, ConflictError
from trainshed_proto.units import counted, format_size
from trainshed_shared.folders import flush_to_disk, remove_tree, write_private

_FORMAT = 1
_OTHERS = 0o077


class SchemaContents(BaseModel):
    revision: str
    tables: dict[str, list[str]]  # each with its columns, and after those that it refers to
    sequences: dict[str, int]


class Contents(BaseModel):
    """`backup.json`. It is written last, so a folder without it is no backup."""

    format: int = _FORMAT
    version: str
    created_at: datetime
    key_check: str  # tells whether a secrets key is the one that sealed the secrets
    schemas: dict[str, SchemaContents]
    jobs: int
    objects: int
    size: int
    home: Path | None = None  # of the stack, which may still know what was revoked later

    @property
    def in_words(self) -> str:
        return f"{counted(self.jobs, 'job')} and {counted(self.objects, 'object')} ({format_size(self.size)})"

    def summary(self, folder: Path) -> dict[str, object]:
        return {"path": str(folder), **self.model_dump(mode="json", exclude={"format", "key_check", "schemas", "home"})}


class CopiedObject(BaseModel):
    """A line of `objects.jsonl`."""

    key: str
    size: int
    etag: str
    sha256: str = Field(pattern="^[0-9a-f]{64}$")


@dataclass(frozen=True)
class BackupFolder:
    path: Path

    @property
    def index(self) -> Path:
        return self.path / "objects.jsonl"

    @property
    def stack_keys(self) -> Path:
        return self.path / "keys.json"

    def table(self, schema: str, name: str) -> Path:
        return self.path / "tables" / f"{schema}.{name}.gz"

    def blob(self, sha256: str) -> Path:
        return self.path / "objects" / sha256[:2] / sha256

    @contextlib.contextmanager
    def filling(self) -> Iterator[None]:
        """Prepare the folder for a backup, and empty it again if the backup fails."""
        if self.path.exists() and (not self.path.is_dir() or any(self.path.iterdir())):
            raise ConflictError(f"{self.path} is not an empty folder. Give each backup a new one.")
        self.path.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(PermissionError):
            self.path.chmod(0o700)
        if self.path.stat().st_mode & _OTHERS:
            raise ConflictError(
                f"{self.path} cannot be closed to other users. Choose a folder of your own. "
                "On a file system without modes, mount it with `dir_mode=0700` or `umask=077`."
            )
        umask = os.umask(_OTHERS)  # so that a copy of a part, or an archive of it, stays closed too
        try:
            (self.path / "tables").mkdir()
            yield
        except BaseException:
            for file in (self.index, self.stack_keys):
                file.unlink(missing_ok=True)
            for name in ("tables", "objects"):
                remove_tree(self.path / name)
            raise
        finally:
            os.umask(umask)

    def add_blob(self, sha256: str, data: bytes) -> None:
        file = self.blob(sha256)
        file.parent.mkdir(parents=True, exist_ok=True)
        # By a rename, since the name may be a link that an earlier backup shares.
        draft = file.with_suffix(f".{threading.get_ident()}")
        draft.write_bytes(data)
        draft.replace(file)

    def link_blob(self, other: "BackupFolder", copied: CopiedObject) -> bool:
        theirs, ours = other.blob(copied.sha256), self.blob(copied.sha256)
        ours.parent.mkdir(parents=True, exist_ok=True)
        try:
            if theirs.stat().st_size != copied.size:  # or a file that was cut short would spoil every later backup
                return False
            os.link(theirs, ours)
        except OSError:  # such as on another file system
            return ours.exists()
        return True

    def read_blob(self, copied: CopiedObject) -> bytes:
        file = self.blob(copied.sha256)
        if not file.exists() or hashlib.sha256(data := file.read_bytes()).hexdigest() != copied.sha256:
            raise self.damaged(file)
        return data

    def objects(self) -> Iterator[CopiedObject]:
        try:
            with self.index.open() as lines:
                yield from map(CopiedObject.model_validate_json, lines)
        except (OSError, ValueError):
            raise self.damaged(self.index) from None

    def finish(self, contents: Contents) -> None:
        flush_to_disk(self.path)
        write_private(self.path / "backup.json", contents.model_dump_json(indent=2))

    def contents(self) -> Contents:
        file = self.path / "backup.json"
        if not file.is_file():
            raise BadInputError(f"{self.path} is not a backup, or one that did not finish: it has no backup.json.")
        try:
            contents = Contents.model_validate_json(file.read_bytes())
        except ValueError:
            raise self.damaged(file) from None
        if contents.format > _FORMAT:
            raise ConflictError(f"Trainshed {contents.version} made this backup. Install that version, or a later one.")
        return contents

    def damaged(self, file: Path) -> BadInputError:
        return BadInputError(f"{file} is missing or damaged. Copy the backup again, or use another.")
