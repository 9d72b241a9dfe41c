"""Finding environments by name. A registered name takes the place of a preset's."""

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncSession

from trainshed_proto.environments import Environment
from trainshed_proto.errors import NotFoundError, did_you_mean
from trainshed_registry.environments.presets import presets
from trainshed_registry.tables import EnvironmentRow


def show_environment(row: EnvironmentRow) -> Environment:
    return Environment(name=row.name, created_at=row.created_at, **row.definition)


async def find_environment(session: AsyncSession, name: str) -> tuple[Environment, str | None]:
    """The environment of this name, and its sealed credential if it has one."""
    if row := await session.get(EnvironmentRow, name):
        return show_environment(row), row.secrets
    if name in presets():
        return presets()[name], None
    hint = did_you_mean(name, [*presets(), *await session.scalars(select(EnvironmentRow.name).limit(2000))])
    if name.endswith((".txt", ".yaml", ".yml")):
        hint = f" For a file, write {{{'requirements' if name.endswith('.txt') else 'conda'}: {name}}}."
    raise NotFoundError(f"There is no environment `{name}`.{hint or ' See `trainshed environment list`.'}")
