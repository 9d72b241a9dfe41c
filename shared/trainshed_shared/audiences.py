"""Who may hear of a thing that has been deleted: those who could see it then."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Column, DateTime, MetaData, Row, Table, Text, delete, insert, select
from sqlalchemy.dialects.postgresql import ARRAY
from sqlalchemy.ext.asyncio import AsyncSession

from trainshed_proto.events import Topic, Verdicts
from trainshed_shared.database import now
from trainshed_shared.identity import Caller


def names_of(topics: Iterable[Topic], kind: str) -> set[str]:
    return {topic.name for topic in topics if topic.kind == kind}


class Audiences:
    def __init__(self, metadata: MetaData) -> None:
        self._table = Table(
            "last_audiences",
            metadata,
            Column("name", Text, primary_key=True),
            Column("kind", Text, primary_key=True),
            Column("deleted_at", DateTime(timezone=True), primary_key=True),
            Column("users", ARRAY(Text)),
        )

    async def keep(self, session: AsyncSession, kind: str, name: str, users: list[str] | None) -> None:
        """Call it after the thing's last event. `users` is None for everyone."""
        await session.execute(insert(self._table).values(kind=kind, name=name, users=users, deleted_at=now()))

    async def expire(self, session: AsyncSession, before: datetime) -> None:
        """Forget what was deleted before this time.

        A row matters only for events older than itself, which are gone by then.
        """
        await session.execute(delete(self._table).where(self._table.c.deleted_at < before))

    async def judge(
        self, session: AsyncSession, caller: Caller, topics: Sequence[Topic], seen_now: Collection[tuple[str, str]]
    ) -> Verdicts:
        """Decide which topics the caller may hear of.

        `seen_now` has the kind and name of each existing one that they see.
        """
        query = select(self._table).where(self._table.c.name.in_({topic.name for topic in topics}))
        deletions: defaultdict[tuple[str, str], list[Row[*tuple[Any, ...]]]] = defaultdict(list)
        for row in await session.execute(query.order_by(self._table.c.deleted_at)):
            deletions[row.kind, row.name].append(row)

        def is_visible(topic: Topic) -> bool:
            # What bears the name today has no say over the events of an earlier bearer.
            for deletion in deletions[topic.kind, topic.name]:
                if topic.time <= deletion.deleted_at:
                    return deletion.users is None or caller.name in deletion.users
            return (topic.kind, topic.name) in seen_now

        return Verdicts(visible=[caller.admin or is_visible(topic) for topic in topics])
