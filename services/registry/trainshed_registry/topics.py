"""What the gateway asks: which of these versions of models and datasets may the caller hear of?"""

from fastapi import APIRouter
from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncSession

from trainshed_proto.events import AUDIENCE_EXPIRY_PATH, TOPICS_PATH, AudienceExpiry, Topics, Verdicts
from trainshed_registry.context import Context
from trainshed_registry.tables import DatasetRow, ModelRow, audiences
from trainshed_registry.visibility import audience_of, visible_to
from trainshed_shared.audiences import names_of
from trainshed_shared.web.service import InternalCaller

router = APIRouter(include_in_schema=False)


async def keep_audience(session: AsyncSession, row: ModelRow | DatasetRow, version: int) -> None:
    """Remember who saw a version that is being deleted, since its name may pass to another owner."""
    kind = "model" if isinstance(row, ModelRow) else "dataset"
    await audiences.keep(session, kind, f"{row.name}@{version}", audience_of(row))


@router.post(TOPICS_PATH)
async def judge_topics(asked: Topics, registry: Context, caller: InternalCaller) -> Verdicts:
    seen: set[tuple[str, str]] = set()
    async with registry.database.transaction() as session:
        for kind, table in (("model", ModelRow), ("dataset", DatasetRow)):
            names = {version: version.partition("@")[0] for version in names_of(asked.topics, kind)}
            query = select(table.name).where(table.name.in_(set(names.values())), visible_to(caller, table))
            visible = set(await session.scalars(query))
            seen |= {(kind, version) for version, name in names.items() if name in visible}
        return await audiences.judge(session, caller, asked.topics, seen)


@router.post(AUDIENCE_EXPIRY_PATH, status_code=204)
async def expire_audiences(expiry: AudienceExpiry, registry: Context, _: InternalCaller) -> None:
    async with registry.database.transaction() as session:
        await audiences.expire(session, expiry.before)
