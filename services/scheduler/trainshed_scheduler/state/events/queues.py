"""`queue.*`"""

from collections.abc import Sequence

from sqlalchemy.ext.asyncio import AsyncSession

from trainshed_proto.events_pb2 import QueueEvent
from trainshed_proto.queues import QueueSettings
from trainshed_scheduler.state.tables import QueueRow, outbox


def emit_queue(session: AsyncSession, row: QueueRow, verb: str, user: str, changed: Sequence[str] = ()) -> None:
    event = QueueEvent(name=row.name, user=user, paused=row.settings.paused, changed=changed)
    outbox.add(session, f"queue.{verb}", row.name, event)


def emit_queues_changes(session: AsyncSession, row: QueueRow, before: QueueSettings, user: str) -> None:
    if changed := [key for key, value in row.settings if value != getattr(before, key) and key != "paused"]:
        emit_queue(session, row, "changed", user, changed)
    if row.settings.paused != before.paused:
        emit_queue(session, row, "paused" if row.settings.paused else "resumed", user)
