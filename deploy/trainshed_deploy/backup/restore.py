"""Puts a backup into empty servers."""

import asyncio
from collections.abc import Callable

from trainshed_deploy.backup import tables
from trainshed_deploy.backup.folder import BackupFolder, Contents
from trainshed_deploy.backup.objects import put_back
from trainshed_deploy.backup.servers import Servers
from trainshed_deploy.stack.schemas import migrations_of
from trainshed_proto.errors import BadInputError
from trainshed_shared.migrations import require_known


def restorable_contents(folder: BackupFolder) -> Contents:
    contents = folder.contents()
    for schema, own in contents.schemas.items():
        require_known(own.revision, migrations_of(schema), schema)
    return contents


async def restore(servers: Servers, folder: BackupFolder, contents: Contents, say: Callable[[str], None]) -> None:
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
        say("Restoring the objects")
        await asyncio.to_thread(put_back, servers.store, folder, contents.objects)
        for connection in connections.values():
            await connection.commit()
