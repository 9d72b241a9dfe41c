"""Keeps a restore from bringing back access that was taken away after the backup.

The newest record of the same stack tells what that was: its old home, or a later backup beside this one. A record only
takes away, so one that a thief had a hand in grants nothing.
"""

import asyncio
import contextlib
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Self

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from trainshed_deploy.backup import tables
from trainshed_deploy.backup.folder import BackupFolder, Contents, SchemaContents
from trainshed_deploy.backup.local import database_of
from trainshed_deploy.backup.servers import Servers
from trainshed_deploy.stack.home import Home
from trainshed_proto.errors import TrainshedError

_TABLES = ("audit", "credentials", "subscriptions", "users")
_READING_SECONDS = 300
# For every revision that a backup may have, so they name only what the first release had. Each returns what it ended.
_ENDINGS = {
    "keys": """DELETE FROM credentials WHERE token_hash != ALL(:kept) RETURNING "user" || '''s ' || id""",
    "passwords": "UPDATE users SET password_hash = NULL WHERE password_hash != ALL(:kept) RETURNING name",
    "administrators": "UPDATE users SET admin = false WHERE admin AND name != ALL(:kept) RETURNING name",
    "users": "UPDATE users SET disabled = true WHERE NOT disabled AND name != ALL(:kept) RETURNING name",
    "subscriptions": """UPDATE subscriptions SET paused = true, pause_reason = 'It ended after the restored backup.'
        WHERE NOT paused AND id != ALL(:kept) RETURNING id""",
}
_HEADINGS = {
    "keys": "Revoked",
    "passwords": "Changed their password since, and now need `trainshed user link NAME`",
    "administrators": "No longer administrators",
    "users": "Disabled",
    "subscriptions": "Paused subscriptions",
}


@dataclass(frozen=True)
class Record:
    """The access that the stack still gave at some time after the backup."""

    source: Path
    last_change: datetime
    kept: dict[str, list[str]]  # by the keys of _ENDINGS

    async def enforce(self, gateway: AsyncConnection, say: Callable[[str], None]) -> None:
        say(f"What was revoked up to {self.last_change:%Y-%m-%d %H:%M %Z} stays revoked, as {self.source} has it.")
        for kind, statement in _ENDINGS.items():
            if ended := sorted(await gateway.scalars(text(statement), {"kept": self.kept[kind]})):
                say(f"{_HEADINGS[kind]}: {', '.join(ended)}.")


@dataclass(frozen=True)
class _Origin:
    """The backup that is being restored, with what any later record of its stack has too."""

    contents: Contents
    accounts: set[tuple[str, datetime]]
    last_entry: tuple[int, datetime] | None  # of the audit log

    @classmethod
    def of(cls, folder: BackupFolder, contents: Contents) -> Self:
        schema = contents.schemas["gateway"]
        return cls(contents, _accounts(folder, schema), max(_audit(folder, schema), default=None))


def newest_record(
    folder: BackupFolder, contents: Contents, say: Callable[[str], None], scratch: Path | None = None
) -> Record | None:
    """`scratch` is a folder with room for a copy of the database."""
    origin, records = _Origin.of(folder, contents), []
    for other, schema in _later_backups(folder, contents):
        with _passing_over(f"The later backup {other.path}", say):
            if record := _read(other, schema, other.path, origin):
                records.append(record)
                break
    with _passing_over(f"The old home {contents.home}", say):
        if contents.home and (record := _read_home(Home(contents.home), origin, scratch)):
            records.append(record)
    return max(records, key=lambda record: record.last_change, default=None)


@contextlib.contextmanager
def _passing_over(source: str, say: Callable[[str], None]) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # it may be damaged in any way, which is often why there is a restore
        say(f"{source} cannot tell what was revoked: {str(error) or type(error).__name__}")


def _later_backups(folder: BackupFolder, contents: Contents) -> list[tuple[BackupFolder, SchemaContents]]:
    """Newest first."""
    found = {}
    for file in folder.path.resolve().parent.glob("*/backup.json"):
        with contextlib.suppress(TrainshedError, OSError):
            theirs = (other := BackupFolder(file.parent)).contents()
            if theirs.key_check == contents.key_check and theirs.created_at > contents.created_at:
                found[theirs.created_at] = other, theirs.schemas["gateway"]
    return [found[time] for time in sorted(found, reverse=True)]


def _read_home(home: Home, origin: _Origin, scratch: Path | None) -> Record | None:
    """By way of a backup of the tables that tell. None if it is gone, or if another stack lives there now."""

    async def dump(servers: Servers, folder: BackupFolder) -> SchemaContents:
        async with asyncio.timeout(_READING_SECONDS), servers.connected() as connections:
            return await tables.dump(connections["gateway"], "gateway", folder, only=_TABLES)

    if not (home.path / "postgres").is_dir() or Servers.of_stack(home.load()).key_check != origin.contents.key_check:
        return None
    with tempfile.TemporaryDirectory(dir=scratch) as own, (folder := BackupFolder(Path(own, "backup"))).filling():
        with database_of(home, Path(own)) as config:
            schema = asyncio.run(dump(Servers.of_stack(config), folder))
        return _read(folder, schema, home.path, origin)


def _accounts(folder: BackupFolder, schema: SchemaContents) -> set[tuple[str, datetime]]:
    users = tables.rows(folder, "gateway", schema, "users")
    return {(row["name"], datetime.fromisoformat(row["created_at"])) for row in users}


def _audit(folder: BackupFolder, schema: SchemaContents) -> Iterator[tuple[int, datetime]]:
    return (
        (int(row["id"]), datetime.fromisoformat(row["time"])) for row in tables.rows(folder, "gateway", schema, "audit")
    )


def _read(folder: BackupFolder, schema: SchemaContents, source: Path, origin: _Origin) -> Record | None:
    """None unless it goes on from the backup.

    Otherwise its database was begun anew, or restored from an earlier backup, and lacks keys that nobody revoked.
    """
    if not origin.accounts <= _accounts(folder, schema):  # no user is ever deleted
        return None
    shared, last_entry, last_change = None, origin.last_entry, origin.contents.created_at
    for entry in _audit(folder, schema):
        last_change = max(last_change, entry[1])
        if last_entry and entry[0] <= last_entry[0]:
            shared = max(shared or entry, entry)
    if shared not in (last_entry, None):  # None where retention has deleted the entries up to it
        return None
    users, credentials, subscriptions = (
        list(tables.rows(folder, "gateway", schema, name)) for name in ("users", "credentials", "subscriptions")
    )
    kept = {
        "keys": [row["token_hash"] for row in credentials],
        "passwords": [row["password_hash"] for row in users],
        "administrators": [row["name"] for row in users if row["admin"] == "t"],
        "users": [row["name"] for row in users if row["disabled"] == "f"],
        "subscriptions": [row["id"] for row in subscriptions if row["paused"] == "f"],
    }
    return Record(source, last_change, kept)
