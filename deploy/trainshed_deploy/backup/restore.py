"""Puts a backup into empty servers."""

import asyncio
import json
import secrets
from collections.abc import Callable, Collection
from datetime import datetime

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from trainshed_deploy.backup import tables
from trainshed_deploy.backup.folder import BackupFolder, Contents
from trainshed_deploy.backup.objects import put_back
from trainshed_deploy.backup.revocations import Record
from trainshed_deploy.backup.servers import Servers
from trainshed_deploy.stack.schemas import migrations_of
from trainshed_proto.errors import BadInputError
from trainshed_proto.launch import Outcome, Phase, Report
from trainshed_shared.migrations import require_known

# For every revision that a backup may have, so it names only what the first release had.
_LIVE_REPLICAS = text("""
    SELECT attempt_id, rank, CAST(last_report AS text) FROM replicas JOIN attempts ON attempts.id = attempt_id
    WHERE finished_at IS NULL AND phase < :done
""")
_END_REPLICA = text("""
    UPDATE replicas SET phase = :done, last_report = CAST(CAST(:report AS text) AS json)
    WHERE attempt_id = :attempt AND rank = :rank
""")
_CLOSE_ACCOUNTS = text("UPDATE usage SET ended_at = greatest(started_at, :when) WHERE ended_at IS NULL")
_JOINED_NODES = text("SELECT name FROM nodes WHERE key_fingerprint IS NOT NULL ORDER BY name")
_REVOKE_NODE = text("UPDATE nodes SET key_fingerprint = :unknown WHERE name = :name")
_DISABLE_USERS = text("UPDATE users SET disabled = true WHERE name != 'admin' AND NOT disabled RETURNING name")
_KEEP_OLD_TOKEN = text("""
    UPDATE credentials SET id = 'k-' || left(md5(token_hash), 12), name = 'from the settings before a restore'
    WHERE id = 'k-settings' RETURNING id
""")
_HOLD_JOBS = text("INSERT INTO disabled_users SELECT unnest(CAST(:names AS text[])) ON CONFLICT DO NOTHING")


def restorable_contents(folder: BackupFolder) -> Contents:
    contents = folder.contents()
    for schema, own in contents.schemas.items():
        require_known(own.revision, migrations_of(schema), schema)
    return contents


async def restore(
    servers: Servers,
    folder: BackupFolder,
    contents: Contents,
    nodes: Collection[str] | None,
    record: Record | None,
    say: Callable[[str], None],
    *,
    revoke_access: bool,
    has_new_token: bool,
) -> None:
    """Restore the objects and the tables. The tables are committed last, so a restore that fails can be run again."""
    if servers.key_check != contents.key_check:
        source = f"`secrets_key` in {folder.stack_keys}" if folder.stack_keys.exists() else "the one that it had"
        raise BadInputError(f"Another key sealed this backup's secrets. Set TRAINSHED_SECRETS_KEY to {source}.")
    async with servers.connected() as connections:
        for schema, connection in connections.items():
            await tables.require_empty(connection, schema)
        say("Restoring the tables")
        for schema, connection in connections.items():
            await tables.load(connection, schema, contents.schemas[schema], folder)
        await _readmit_only(connections["scheduler"], nodes, say)
        await connections["gateway"].execute(text("DELETE FROM credentials WHERE kind != 'key'"))  # sessions and links
        if revoke_access:
            await _shut_users_out(connections["gateway"], say)
        else:
            await _keep_revocations(connections["gateway"], record, contents, say)
        if has_new_token and (key_id := await connections["gateway"].scalar(_KEEP_OLD_TOKEN)):
            say(f"`admin` has a new key in stack.json. The earlier one still works, until you revoke {key_id}.")
        await _hold_jobs_of_disabled(connections["gateway"], connections["scheduler"])
        await _lose_live_replicas(connections["scheduler"], contents.created_at)
        say("Restoring the objects")
        await asyncio.to_thread(put_back, servers.store, folder, contents.objects)
        for connection in connections.values():
            await connection.commit()


async def _readmit_only(connection: AsyncConnection, nodes: Collection[str] | None, say: Callable[[str], None]) -> None:
    """A backup cannot know which nodes were removed after it, or which join tokens were revoked."""
    joined = list(await connection.scalars(_JOINED_NODES))
    if joined and nodes is None:
        raise BadInputError(
            "The backup cannot tell which of its nodes have been removed since. "
            f"Name those that are still yours, as in `--nodes {','.join(joined)}`, or give `--nodes ''`."
        )
    if unknown := sorted(set(nodes or ()) - set(joined)):
        raise BadInputError(f"The backup has no joined node `{unknown[0]}`. It has: {', '.join(joined) or 'none'}.")
    for name in sorted(set(joined) - set(nodes or ())):
        await connection.execute(_REVOKE_NODE, {"name": name, "unknown": secrets.token_hex(32)})
        say(f"Node {name} is shut out. After the start, `trainshed node remove {name}` takes it off the list.")
    await connection.execute(text("DELETE FROM join_tokens"))


async def _keep_revocations(
    gateway: AsyncConnection, record: Record | None, contents: Contents, say: Callable[[str], None]
) -> None:
    if record:
        await record.enforce(gateway, say)
    else:
        taken = f"{contents.created_at:%Y-%m-%d %H:%M %Z}"
        say(f"Neither the stack's old home nor a later backup tells what was revoked after {taken}.")
    say("Whatever was revoked later works again: revoke it again, or restore with --revoke-access.")
    say("Sharing and schedules are as at the backup.")


async def _hold_jobs_of_disabled(gateway: AsyncConnection, scheduler: AsyncConnection) -> None:
    """The gateway would tell the scheduler, but perhaps after their schedules had run. Release 0.1 had neither."""
    if await scheduler.scalar(text("SELECT to_regclass('disabled_users') IS NOT NULL")):
        names = await gateway.scalars(text("SELECT name FROM users WHERE disabled"))
        await scheduler.execute(_HOLD_JOBS, {"names": list(names)})


async def _shut_users_out(gateway: AsyncConnection, say: Callable[[str], None]) -> None:
    """For when nobody knows who has left since, or what was revoked. `admin` gets a key from the settings."""
    await gateway.execute(text("DELETE FROM credentials"))
    await gateway.execute(text("UPDATE users SET password_hash = NULL"))
    names = sorted(await gateway.scalars(_DISABLE_USERS))
    say("No key or password of the backup works.")
    if names:
        say(f"These users are disabled: {', '.join(names)}.")
        say("After the start, let each in with `trainshed user enable NAME` and `trainshed user link NAME`.")


async def _lose_live_replicas(connection: AsyncConnection, when: datetime) -> None:
    """One that still runs on its node must not be adopted: what it has stored since the backup is not in this store."""
    outcome = Outcome(reason_code="node_lost", reason="The stack was restored from a backup taken while the job ran.")
    ending = Report(phase=Phase.DONE, outcome=outcome, ended_at=when).model_dump(mode="json", exclude_unset=True)
    done = {"done": int(Phase.DONE)}
    for attempt, rank, last_report in (await connection.execute(_LIVE_REPLICAS, done)).all():
        report = json.dumps(json.loads(last_report or "{}") | ending)
        await connection.execute(_END_REPLICA, done | {"attempt": attempt, "rank": rank, "report": report})
    await connection.execute(_CLOSE_ACCOUNTS, {"when": when})
    await connection.execute(text("UPDATE nodes SET ready = false"))  # or a retry is placed before they are back
