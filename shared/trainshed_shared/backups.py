"""How a backup keeps objects from being deleted: it holds a lock, which those who delete ask about.

The lock belongs to the backup's connection, so one that is killed holds nothing up.
"""

from typing import Literal

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession

# `objects` is what janitors would delete. `saves` is what running attempts would, and is released much sooner.
Hold = Literal["objects", "saves"]


async def is_held(session: AsyncSession, what: Hold) -> bool:
    """Whether a backup holds these objects. Ask after choosing what to delete: if not, no later backup can need it."""
    return not await session.scalar(select(func.pg_try_advisory_xact_lock_shared(_key(what))))


async def hold(connection: AsyncConnection, what: Hold) -> None:
    await connection.execute(select(func.pg_advisory_lock(_key(what))))


async def let_go(connection: AsyncConnection, what: Hold) -> None:
    await connection.execute(select(func.pg_advisory_unlock(_key(what))))


def _key(what: Hold) -> ColumnElement[int]:
    return func.hashtext(func.current_schema().concat(f".backup.{what}"))
