"""Adding and deleting versions."""

from sqlalchemy import select
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncSession

from trainshed_proto.errors import BadInputError, ConflictError
from trainshed_proto.events_pb2 import ModelEvent
from trainshed_proto.visibility import Audience, LibraryVisibility, common_audience, is_covered_by, visible_only_to
from trainshed_registry import janitor
from trainshed_registry.models.queries import Found, find_version, latest_version
from trainshed_registry.tables import ModelRow, ModelVersionRow, outbox
from trainshed_registry.topics import keep_audience
from trainshed_registry.visibility import audience_of, check_name_is_usable, set_visibility, take_name
from trainshed_shared.database import notify, now
from trainshed_shared.identity import Caller


async def earlier_result(session: AsyncSession, caller: Caller, request_key: str | None) -> Found | None:
    """The version that a repeated request has made already."""
    query = select(ModelVersionRow).filter_by(creator=caller.name, request_key=request_key)
    row = await session.scalar(query) if request_key else None
    return Found(await session.get_one(ModelRow, row.model), row) if row else None


async def check_may_add(session: AsyncSession, caller: Caller, name: str) -> None:
    await check_name_is_usable(session, caller, ModelRow, name)
    if await latest_version(session, name):
        caller.must_own((await session.get_one(ModelRow, name)).owner, f"add versions to model `{name}`")


async def check_audience(session: AsyncSession, caller: Caller, name: str, audience: Audience) -> None:
    """Refuse a version whose audience is narrower than the model's.

    All versions share one visibility, and only the user can decide to hide the old ones or to show the new one.
    """
    model = await session.get(ModelRow, name)
    if model and await latest_version(session, name) and not is_covered_by(audience_of(model), audience, caller.name):
        raise BadInputError.at(
            "visibility",
            f"Model `{name}` is seen by users who cannot see the job that made this version, or may not use the token "
            "for its code. Choose another name, or give a `visibility`, which then holds for all its versions.",
            code="wider_audience",
        )


async def add_version(
    session: AsyncSession,
    caller: Caller,
    row: ModelVersionRow,
    visibility: LibraryVisibility | None,
    audience: Audience = None,
) -> Found:
    """Numbers the version under the model's lock. Its files are whole already, so nobody sees half of one.

    Nobody outside `audience` comes to see the version.
    """
    await session.execute(insert(ModelRow).values(name=row.model, owner=caller.name).on_conflict_do_nothing())
    model = await session.get_one(ModelRow, row.model, with_for_update=True, populate_existing=True)
    if earlier := await earlier_result(session, caller, row.request_key):
        if earlier.model is not model:
            raise ConflictError(
                "This Idempotency-Key made another model. Use a new key.", code="idempotency_key_reused"
            )
        return earlier
    await check_may_add(session, caller, model.name)
    await check_audience(session, caller, model.name, audience)
    if await latest_version(session, model.name) is None:
        take_name(model, caller)
        if (users := common_audience([audience_of(model), audience])) is not None:
            set_visibility(model, visible_only_to(users, caller.name))
        model.description, model.tags = row.description, []
    model.tags = list(dict.fromkeys(model.tags + row.tags))
    set_visibility(model, visibility)
    model.last_version += 1
    row.version, row.creator, row.created_at = model.last_version, caller.name, now()
    session.add(row)
    _emit(session, "published", row, caller)
    return Found(model, row)


async def model_to_change(session: AsyncSession, caller: Caller, name: str, version: str = "latest") -> Found:
    found = await find_version(session, caller, name, version, to_change=True)
    caller.must_own(found.model.owner, f"change model `{name}`")
    return found


async def delete_versions(session: AsyncSession, caller: Caller, name: str, version: str | None) -> None:
    """Delete one version, or all. Jobs that use them keep their files."""
    model, named, _ = await model_to_change(session, caller, name, version or "latest")
    for row in [named] if version else list(await session.scalars(select(ModelVersionRow).filter_by(model=name))):
        model.aliases = {alias: number for alias, number in model.aliases.items() if number != row.version}
        for upload in filter(None, (row.code, row.weights)):
            upload.keep_until = now()
        await session.delete(row)
        _emit(session, "deleted", row, caller)
        await keep_audience(session, model, row.version)
    notify(session, janitor.CHANNEL)


def _emit(session: AsyncSession, verb: str, row: ModelVersionRow, caller: Caller) -> None:
    outbox.add(session, f"model.{verb}", row.model, ModelEvent(name=row.model, version=row.version, user=caller.name))
