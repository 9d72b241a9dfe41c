"""Finding flavors."""

from sqlalchemy import func, select
from sqlalchemy.ext.asyncio import AsyncSession

from trainshed_launch.flavors import Flavors, no_such_flavor
from trainshed_proto.errors import NotFoundError
from trainshed_scheduler.state.tables import FlavorRow


async def load_flavors(session: AsyncSession) -> Flavors:
    return {row.name: row.resources for row in await session.scalars(select(FlavorRow).order_by(FlavorRow.name))}


async def look_up(session: AsyncSession, name: str) -> FlavorRow | None:
    """Case does not matter, as in a job file."""
    return await session.scalar(select(FlavorRow).where(func.lower(FlavorRow.name) == func.lower(name)).limit(1))


async def find_flavor(session: AsyncSession, name: str) -> FlavorRow:
    if row := await look_up(session, name):
        return row
    raise NotFoundError(no_such_flavor(name, list(await load_flavors(session))))
