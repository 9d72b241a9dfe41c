"""Schemas and events."""

import asyncio
import contextlib
import json

import asyncpg
import nats
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from pydantic import SecretStr
from sqlalchemy import select, text

from trainshed_deploy.stack.home import DATABASE_SCHEMAS, Home
from trainshed_deploy.stack.schemas import metadata_of, migrations_of
from trainshed_registry.tables import ChunkRow
from trainshed_shared.database import Database, notify
from trainshed_shared.migrations import upgrade

pytestmark = pytest.mark.needs("one_node")


@pytest.mark.parametrize("service", DATABASE_SCHEMAS)
def test_the_migrations_make_the_schema_that_the_code_expects(stack, service):
    metadata = metadata_of(service)

    async def differences():
        engine = Database(SecretStr(Home(stack.home).load().database_url(service)), service).engine
        async with engine.connect() as connection:
            found = await connection.run_sync(lambda sync: compare_metadata(MigrationContext.configure(sync), metadata))
        await engine.dispose()
        return found

    assert asyncio.run(differences()) == []


def test_the_chunks_of_the_first_schema_are_still_known_in_the_last_unless_their_pack_is_gone(stack):
    async def chunks():
        engine = Database(SecretStr(Home(stack.home).load().database_url("postgres")), "older").engine
        async with engine.connect() as connection:  # never committed
            await connection.run_sync(upgrade, migrations_of("registry"), "older", "0001")
            await connection.execute(text("INSERT INTO packs VALUES ('pack', now())"))
            await connection.execute(text("INSERT INTO pieces VALUES ('ann', 'ab', 'pack', 36, 5)"))
            await connection.run_sync(upgrade, migrations_of("registry"), "older", "0002")
            await connection.execute(text("INSERT INTO pieces VALUES ('bob', 'ab', 'gone', 36, 5)"))
            await connection.run_sync(upgrade, migrations_of("registry"), "older")
            rows = await connection.execute(select(ChunkRow.__table__).where(ChunkRow.checksum == "ab"))
        await engine.dispose()
        return rows.mappings().all()

    assert asyncio.run(chunks()) == [{"owner": "ann", "checksum": "ab", "pack": "pack", "offset": 36, "size": 5}]


def test_a_transaction_keeps_its_changes_and_wakes_listeners_only_if_it_ends_well(stack):
    async def outcome():
        database = Database(SecretStr(Home(stack.home).load().database_url("gateway")), "gateway")
        listener, heard = await database.connect(), asyncio.Queue()
        for channel in ("gateway.failed", "gateway.ended"):
            await listener.add_listener(channel, lambda _connection, _pid, name, _payload: heard.put_nowait(name))
        async with database.transaction() as session:  # only this connection sees the table
            await session.execute(text("CREATE TEMPORARY TABLE notes (word text)"))
        for word in ("failed", "ended"):
            with contextlib.suppress(LookupError):
                async with database.transaction() as session:
                    await session.execute(text("INSERT INTO notes VALUES (:word)"), {"word": word})
                    notify(session, word)
                    if word == "failed":
                        raise LookupError
        async with database.transaction() as session:
            words = list(await session.scalars(text("SELECT word FROM notes")))
        first_heard = await heard.get()
        await listener.close()
        await database.engine.dispose()
        return words, first_heard

    assert asyncio.run(outcome()) == (["ended"], "gateway.ended")


def test_a_service_cannot_read_anothers_tables(stack):
    async def read_jobs():
        connection = await asyncpg.connect(Home(stack.home).load().database_url("registry"))
        try:
            await connection.fetch("SELECT * FROM scheduler.jobs")
        finally:
            await connection.close()

    with pytest.raises(asyncpg.InsufficientPrivilegeError):
        asyncio.run(read_jobs())


def test_each_change_of_state_is_a_cloud_event(stack, jobs, name):
    job = jobs.run("true", secret_env={"TOKEN": name})

    async def events():
        async with await nats.connect(Home(stack.home).load().nats_url) as bus:
            subscription = await bus.jetstream().subscribe("trainshed.events.job.*", ordered_consumer=True)
            found = []
            while len(found) < 4:
                event = json.loads((await subscription.next_msg(timeout=60)).data)
                found += [event] if event["subject"] == job.id else []
            return found

    found = asyncio.run(events())
    states = ["queued", "starting", "running", "succeeded"]
    assert [event["type"] for event in found] == [f"trainshed.events.job.{state}" for state in states]
    assert (found[0]["specversion"], found[0]["data"]["attempt"], found[-1]["data"]["exit_code"]) == ("1.0", 0, 0)
    assert name not in json.dumps(found)
