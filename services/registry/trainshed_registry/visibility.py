"""Who may see a model or a dataset, or use a storage or a git token. What is hidden is not found, on any path."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import ColumnElement, or_, select, true
from sqlalchemy.ext.asyncio import AsyncSession

from trainshed_proto.errors import ConflictError
from trainshed_proto.visibility import LibraryVisibility, NamedViewers, as_columns
from trainshed_registry.tables import DatasetRow, ModelRow
from trainshed_shared.database import now
from trainshed_shared.identity import Caller

Table = type[ModelRow] | type[DatasetRow]


def visible_to(caller: Caller, table: Table) -> ColumnElement[bool]:
    if caller.admin:
        return true()
    return or_(table.owner == caller.name, table.visibility == "everyone", table.named_audience.contains([caller.name]))


def audience_of(row: ModelRow | DatasetRow) -> list[str] | None:
    """The same rule as `visible_to`, from the row's side. None is everyone."""
    return None if row.visibility == "everyone" else [row.owner, *row.named_audience]


async def hidden_among(session: AsyncSession, caller: Caller, table: Table, references: Iterable[str]) -> set[str]:
    """Those references, each `NAME` or `NAME@VERSION`, that the caller may not see. Deletion does not change that."""
    names = {reference: reference.partition("@")[0] for reference in references}
    query = select(table.name).where(table.name.in_(set(names.values())), ~visible_to(caller, table))
    hidden = set(await session.scalars(query)) if names else set()
    return {reference for reference, name in names.items() if name in hidden}


async def check_name_is_usable(session: AsyncSession, caller: Caller, table: Table, name: str) -> None:
    """Refuse a hidden name, even with no version left: a new owner could clone the jobs that hold its files."""
    if await hidden_among(session, caller, table, [name]):
        raise ConflictError(f"The name `{name}` is taken. Choose another.", code="name_taken")


def take_name(row: ModelRow | DatasetRow, caller: Caller) -> None:
    """Give a name that has no version left to the caller. The users that an earlier owner named lose access."""
    if row.owner != caller.name and row.named_audience:
        set_visibility(row, "private")
    row.owner, row.created_at = caller.name, now()


def visibility_of(row: ModelRow | DatasetRow) -> LibraryVisibility:
    if row.named_audience:
        return NamedViewers(users=row.named_audience)
    return "everyone" if row.visibility == "everyone" else "private"


def set_visibility(row: ModelRow | DatasetRow, visibility: LibraryVisibility | None) -> None:
    if visibility:
        row.visibility, row.named_audience = as_columns(visibility)


def shared_with(definition: dict[str, Any], users: list[str] | None, everyone: bool | None) -> dict[str, Any]:
    """Change who may use a storage or a git token. Naming `users` turns `everyone` off, unless it is given too."""
    named = {} if users is None else {"users": users, "everyone": False}
    return definition | named | ({} if everyone is None else {"everyone": everyone})
