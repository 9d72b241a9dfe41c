"""The limit on wrong passwords. It is counted in PostgreSQL, so more replicas give a guesser no more tries."""

import math
from datetime import timedelta

from sqlalchemy import case, delete, select, tuple_, update
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncSession

from trainshed_gateway.access.credentials import digest
from trainshed_gateway.tables import LoginTriesRow as Tries
from trainshed_proto.errors import TooManyRequestsError
from trainshed_proto.units import format_duration
from trainshed_shared.database import now

_WINDOW = timedelta(minutes=15)
_ANY = ""
_WIDER = 10  # so that one address cannot lock a user out, nor one user an address


async def count_try(session: AsyncSession, user: str, address: str, limit: int) -> None:
    """Count a try before the password is checked, so that parallel tries all count.

    A try refused here is rolled back.
    """
    moment = now()
    for counted_user, counted_address in _counters(user, address):
        is_over = Tries.ends_at <= moment
        counting = insert(Tries).values(user=counted_user, address=counted_address, count=1, ends_at=moment + _WINDOW)
        counting = counting.on_conflict_do_update(
            index_elements=[Tries.user, Tries.address],
            set_={
                "count": case((is_over, 1), else_=Tries.count + 1),
                "ends_at": case((is_over, moment + _WINDOW), else_=Tries.ends_at),
            },
        )
        count, ends_at = (await session.execute(counting.returning(Tries.count, Tries.ends_at))).one()
        if count > (limit * _WIDER if _ANY in (counted_user, counted_address) else limit):
            wait = math.ceil((ends_at - moment).total_seconds())
            detail = f"There were too many wrong passwords. Try again in {format_duration(wait)}."
            raise TooManyRequestsError(detail, code="too_many_logins", retry_after=wait)
    over = select(Tries.user, Tries.address).where(Tries.ends_at <= moment).with_for_update(skip_locked=True)
    await session.execute(delete(Tries).where(tuple_(Tries.user, Tries.address).in_(over)))


async def uncount_try(session: AsyncSession, user: str, address: str) -> None:
    """Take back the count of a try whose password was right."""
    for counted_user, counted_address in _counters(user, address):
        counter = update(Tries).filter_by(user=counted_user, address=counted_address)
        await session.execute(counter.values(count=Tries.count - 1))


async def unlock(session: AsyncSession, user: str) -> None:
    counters = select(Tries.address).filter_by(user=digest(user)).with_for_update(skip_locked=True)
    await session.execute(delete(Tries).filter_by(user=digest(user)).where(Tries.address.in_(counters)))


def _counters(user: str, address: str) -> list[tuple[str, str]]:
    """Always in this order, since their rows are locked. A name is hashed: people type passwords into that box."""
    return [(_ANY, address), (digest(user), address), (digest(user), _ANY)]
