"""A schema's rows, out and in by COPY.

Not pg_dump, whose version would have to suit the operator's server. The migrations make the tables.
"""

import contextlib
import gzip
import zlib
from collections.abc import Collection, Iterator
from graphlib import TopologicalSorter
from typing import Any

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from trainshed_deploy.backup.folder import BackupFolder, SchemaContents
from trainshed_deploy.stack.schemas import migrations_of
from trainshed_proto.errors import ConflictError
from trainshed_shared.migrations import revision_of, upgrade

_TABLES = text("""
    SELECT relname,
        ARRAY(SELECT attname FROM pg_attribute
              WHERE attrelid = own.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = '' ORDER BY attnum),
        ARRAY(SELECT other.relname FROM pg_constraint JOIN pg_class other ON other.oid = confrelid
              WHERE conrelid = own.oid AND confrelid != own.oid)
    FROM pg_class own JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE nspname = current_schema() AND relkind = 'r' AND relname != 'alembic_version'
""")
_SEQUENCES = text(
    "SELECT sequencename, last_value FROM pg_sequences WHERE schemaname = current_schema() AND last_value IS NOT NULL"
)


async def dump(
    connection: AsyncConnection, schema: str, folder: BackupFolder, only: Collection[str] | None = None
) -> SchemaContents:
    """Write the schema's tables into the backup, as the connection's transaction sees them."""
    tables = {name: columns for name, columns in (await _tables(connection)).items() if not only or name in only}
    if not tables or not (revision := await connection.run_sync(revision_of)):
        raise ConflictError(f"The database has no `{schema}` schema. Check its address, and that the service has run.")
    # The lock keeps a migration from changing the tables meanwhile.
    await connection.exec_driver_sql(f"LOCK {_listed(connection, tables)} IN ACCESS SHARE MODE")
    for name, columns in tables.items():
        with gzip.open(folder.table(schema, name), "wb", compresslevel=3) as file:
            await (await _driver(connection)).copy_from_table(name, columns=columns, output=file)
    sequences: dict[str, int] = dict((await connection.execute(_SEQUENCES)).all())
    return SchemaContents(revision=revision, tables=tables, sequences=sequences)


async def require_empty(connection: AsyncConnection, schema: str) -> None:
    if await _tables(connection):
        raise ConflictError(
            f"The database has tables in the `{schema}` schema. Restore into a new one, before any service starts."
        )


async def load(connection: AsyncConnection, schema: str, contents: SchemaContents, folder: BackupFolder) -> None:
    """Create the schema at the backup's revision, and load its rows. The service migrates it further when it starts."""
    await connection.run_sync(upgrade, migrations_of(schema), schema, contents.revision)
    # Migrations insert some rows, which the backup holds too.
    await connection.exec_driver_sql(f"TRUNCATE {_listed(connection, contents.tables)}")
    for name, columns in contents.tables.items():
        with _opened(folder, schema, name) as file:
            await (await _driver(connection)).copy_to_table(name, columns=columns, source=file)
    for name, value in contents.sequences.items():
        await connection.execute(text("SELECT setval(quote_ident(:name), :value)"), {"name": name, "value": value})


def rows(folder: BackupFolder, schema: str, contents: SchemaContents, name: str) -> Iterator[dict[str, str]]:
    """Of one table, with the values as COPY wrote them."""
    with _opened(folder, schema, name) as file:
        for line in file:
            yield dict(zip(contents.tables[name], line.decode().removesuffix("\n").split("\t"), strict=False))


@contextlib.contextmanager
def _opened(folder: BackupFolder, schema: str, name: str) -> Iterator[gzip.GzipFile]:
    try:
        if not folder.table(schema, name).stat().st_size:  # gzip would take it for a table with no rows
            raise EOFError
        with gzip.open(folder.table(schema, name)) as file:
            yield file
    except (FileNotFoundError, gzip.BadGzipFile, EOFError, zlib.error):
        raise folder.damaged(folder.table(schema, name)) from None


async def _tables(connection: AsyncConnection) -> dict[str, list[str]]:
    rows = (await connection.execute(_TABLES)).all()
    columns = {name: own for name, own, _ in rows}
    order = TopologicalSorter({name: referred for name, _, referred in rows}).static_order()
    return {name: columns[name] for name in order}


def _listed(connection: AsyncConnection, tables: dict[str, list[str]]) -> str:
    return ", ".join(map(connection.dialect.identifier_preparer.quote, tables))


async def _driver(connection: AsyncConnection) -> Any:
    return (await connection.get_raw_connection()).driver_connection
