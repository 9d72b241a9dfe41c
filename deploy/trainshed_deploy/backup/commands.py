"""What the two commands do, for a local stack and for external servers."""

import asyncio
import contextlib
from collections.abc import Collection, Iterator
from pathlib import Path

import asyncpg
from sqlalchemy.exc import DBAPIError

from trainshed._login import stack_home
from trainshed.cli.output import say
from trainshed_deploy.backup.dump import back_up
from trainshed_deploy.backup.folder import BackupFolder, Contents
from trainshed_deploy.backup.local import draft_of, new_stack, save_keys, servers_of
from trainshed_deploy.backup.restore import restorable_contents, restore
from trainshed_deploy.backup.revocations import newest_record
from trainshed_deploy.backup.servers import Servers
from trainshed_deploy.stack.home import Home
from trainshed_proto.errors import TrainshedError


def back_up_to(path: Path, base_path: Path | None, *, external: bool) -> Contents:
    folder, base, home = BackupFolder(path), BackupFolder(base_path) if base_path else None, Home(stack_home())
    if base:
        base.contents()
    with _explained(), folder.filling():
        with contextlib.nullcontext(Servers.from_settings()) if external else servers_of(home) as servers:
            contents = asyncio.run(back_up(servers, folder, base, say))
        if not external:
            save_keys(home, folder)
            contents.home = home.path.absolute()
        folder.finish(contents)
    return contents


def restore_from(path: Path, nodes: Collection[str] | None, *, external: bool, revoke_access: bool) -> Contents:
    with _explained():
        contents, home = restorable_contents(folder := BackupFolder(path)), Home(stack_home())
        with (
            contextlib.nullcontext(Servers.from_settings())
            if external
            else new_stack(home, folder, revoke_access=revoke_access)
        ) as servers:
            scratch = None if external else draft_of(home).path
            record = None if revoke_access else newest_record(folder, contents, say, scratch)
            how = {"revoke_access": revoke_access, "has_new_token": not external and folder.stack_keys.exists()}
            asyncio.run(restore(servers, folder, contents, nodes, record, say, **how))
    return contents


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TrainshedError(f"{error.filename or 'The copy failed'}: {error.strerror or error}.") from None
    except (DBAPIError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
        raise TrainshedError(f"PostgreSQL: {getattr(error, 'orig', error)}") from None
