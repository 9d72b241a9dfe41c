"""The gateway's copy of the public events, in the order in which NATS took them."""

import logging
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from pydantic import ValidationError
from sqlalchemy import ColumnElement, SQLColumnExpression, and_, any_, func, or_, select
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncSession

from trainshed_gateway.tables import EventRow
from trainshed_proto.errors import GoneError
from trainshed_proto.event_types import entity_of
from trainshed_proto.events import EARLIEST, JOB_ENTITIES, Event
from trainshed_shared.bus import Published

log = logging.getLogger(__name__)

# Reading from NATS goes on a little before the newest event that is here. Those read again are known by their ids.
_OVERLAP = timedelta(milliseconds=10)

Names = SQLColumnExpression[Any]  # an array, as a column or a value


class Bookmark(NamedTuple):
    position: int
    event_id: str


START = Bookmark(0, EARLIEST)


class Stretch(NamedTuple):
    bodies: list[str]
    end: Bookmark
    more: bool


def matching(types: Names, jobs: Names, projects: Names, queues: Names) -> ColumnElement[bool]:
    """What a filter means, for streams and subscriptions alike."""
    any_verb = func.split_part(EventRow.name, ".", 1).concat(".*")
    lists = ((EventRow.job, jobs), (EventRow.project, projects), (EventRow.queue, queues))
    return and_(
        or_(func.cardinality(types) == 0, EventRow.name == any_(types), any_verb == any_(types)),
        *(or_(func.cardinality(names) == 0, column == any_(names)) for column, names in lists),
    )


async def resume_time(session: AsyncSession) -> datetime | None:
    """Where to go on reading from NATS. It is a time, since sequence numbers start again if the stream is made anew."""
    newest = await session.scalar(select(EventRow.published_at).order_by(EventRow.position.desc()).limit(1))
    return newest - _OVERLAP if newest else None


async def record(session: AsyncSession, batch: Sequence[Published]) -> list[int]:
    """Returns the positions of those that were new. Every replica records every event, and the first one counts."""
    if not (rows := [row for published in batch if (row := _row_of(published))]):
        return []
    # Positions thus commit in order, and no reader passes one that is still to come.
    await session.execute(select(func.pg_advisory_xact_lock(func.hashtext("gateway.events"))))
    return list(await session.scalars(insert(EventRow).on_conflict_do_nothing().returning(EventRow.position), rows))


async def newest(session: AsyncSession) -> Bookmark:
    row = (
        await session.execute(select(EventRow.position, EventRow.id).order_by(EventRow.position.desc()).limit(1))
    ).first()
    return Bookmark(*row) if row else START


async def find(session: AsyncSession, event_id: str) -> Bookmark:
    if event_id == EARLIEST:
        return START
    if position := await session.scalar(select(EventRow.position).filter_by(id=event_id)):
        return Bookmark(position, event_id)
    raise GoneError(
        f"The event `{event_id}` is no longer kept, or never was, so events after it may be missing. Read the present "
        f"state, then start again with no id, or after `{EARLIEST}` for all that are kept.",
        code="event_not_kept",
    )


async def read(session: AsyncSession, after: Bookmark, wanted: ColumnElement[bool], limit: int) -> Stretch:
    last = await newest(session)
    query = select(EventRow.position, EventRow.id, EventRow.body).order_by(EventRow.position).limit(limit)
    rows = (
        await session.execute(query.where(EventRow.position.between(after.position + 1, last.position), wanted))
    ).all()
    await find(session, after.event_id)  # checked last: if it is still here, no later event was pruned
    end = Bookmark(rows[-1].position, rows[-1].id) if len(rows) == limit else last
    return Stretch([row.body for row in rows], end, more=end != last)


async def prunable(session: AsyncSession, before: datetime) -> ColumnElement[bool]:
    """The condition for events that may be deleted: only the oldest, and none that NATS may send again."""
    before = min(before, await resume_time(session) or before)
    first_kept = await session.scalar(select(func.min(EventRow.position)).where(EventRow.published_at >= before))
    return EventRow.position < (first_kept or 0)


def _row_of(published: Published) -> dict[str, Any] | None:
    try:
        event = Event.model_validate_json(published.body)
    except ValidationError:
        log.warning("Passed over a message of %s that is no event.", published.time)
        return None
    entity = entity_of(event.name)
    return {
        "id": event.id,
        "name": event.name,
        "job": event.subject if entity in JOB_ENTITIES else None,
        "project": event.data.get("project"),
        "queue": event.subject if entity == "queue" else event.data.get("queue"),
        "body": published.body.decode(),
        "published_at": published.time,
    }
