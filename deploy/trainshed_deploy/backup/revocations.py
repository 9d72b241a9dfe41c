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

from sqlalchemy import text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection

from trainshed_deploy.backup import tables
from trainshed_deploy.backup.folder import BackupFolder, Contents, SchemaContents
from trainshed_deploy.backup.local import servers_of
from trainshed_deploy.backup.servers import Servers
from trainshed_deploy.stack.home import Home
from trainshed_proto.errors import TrainshedError

_TABLES = ("audit", "credentials", "subscriptions", "users")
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


def newest_record(folder: BackupFolder, contents: Contents, say: Callable[[str], None]) -> Record | None:
    last_entry = max(_audit(folder, contents.schemas["gateway"]), default=None)
    records = []
    for other, schema in _later_backups(folder, contents):
        try:
            if record := _read(other, schema, other.path, contents, last_entry):
                records.append(record)
                break
        except TrainshedError as error:
            say(f"The later backup {other.path} cannot tell what was revoked: {error.detail}")
    if contents.home and (contents.home / "postgres").is_dir():
        try:
            with _tables_of(Home(contents.home), contents) as copied:
                if copied and (record := _read(*copied, contents.home, contents, last_entry)):
                    records.append(record)
        except (TrainshedError, OSError, DBAPIError) as error:
            say(f"The old home {contents.home} cannot tell what was revoked: {error}")
    return max(records, key=lambda record: record.last_change, default=None)


def _later_backups(folder: BackupFolder, contents: Contents) -> list[tuple[BackupFolder, SchemaContents]]:
    """Newest first."""
    found = {}
    for file in folder.path.resolve().parent.glob("*/backup.json"):
        with contextlib.suppress(TrainshedError, OSError):
            theirs = (other := BackupFolder(file.parent)).contents()
            if theirs.key_check == contents.key_check and theirs.created_at > contents.created_at:
                found[theirs.created_at] = other, theirs.schemas["gateway"]
    return [found[time] for time in sorted(found, reverse=True)]


@contextlib.contextmanager
def _tables_of(home: Home, contents: Contents) -> Iterator[tuple[BackupFolder, SchemaContents] | None]:
    """As a backup would have them. None if another stack lives there now."""

    async def dump(servers: Servers, folder: BackupFolder) -> SchemaContents:
        async with servers.connected() as connections:
            return await tables.dump(connections["gateway"], "gateway", folder, only=_TABLES)

    if Servers.of_stack(home.load()).key_check != contents.key_check:
        yield None
        return
    with tempfile.TemporaryDirectory() as scratch:
        with servers_of(home) as servers, (folder := BackupFolder(Path(scratch))).filling():
            schema = asyncio.run(dump(servers, folder))
        yield folder, schema


def _audit(folder: BackupFolder, schema: SchemaContents) -> Iterator[tuple[int, datetime]]:
    return (
        (int(row["id"]), datetime.fromisoformat(row["time"])) for row in tables.rows(folder, "gateway", schema, "audit")
    )


def _read(
    folder: BackupFolder,
    schema: SchemaContents,
    source: Path,
    backup: Contents,
    last_entry: tuple[int, datetime] | None,
) -> Record | None:
    """None if its audit log does not go on from the backup's `last_entry`.

    It is then of a stack that was restored from an earlier backup, and lacks keys that nobody revoked.
    """
    shared, last_change = None, backup.created_at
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
