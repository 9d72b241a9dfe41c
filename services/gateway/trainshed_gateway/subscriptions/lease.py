"""A replica's hold on one subscription. It sends the due deliveries, oldest first, for a few seconds."""

import asyncio
import logging
import time
from collections.abc import Sequence
from datetime import timedelta
from functools import partial

from sqlalchemy import Update, delete, func, select, update

from trainshed_gateway.access.users import caller_named
from trainshed_gateway.context import Gateway
from trainshed_gateway.events.visibility import visible_ids
from trainshed_gateway.subscriptions.deliveries import UNCHECKED, note_try
from trainshed_gateway.subscriptions.kinds import HTTP_KINDS
from trainshed_gateway.subscriptions.outcomes import Outcome
from trainshed_gateway.subscriptions.sender import send
from trainshed_gateway.tables import DeliveryRow, SubscriptionRow
from trainshed_proto.errors import UnavailableError
from trainshed_proto.events import Event
from trainshed_proto.subscriptions import DeliveryTry
from trainshed_shared.database import now
from trainshed_shared.loops import with_retries

log = logging.getLogger(__name__)

# No try begins after this long, so none outlasts the lease or relies on an old check of who may see the event.
_SECONDS = 10
_BATCH = 200
_OUTAGE_BACKOFF = timedelta(seconds=2)
_HIDDEN = Outcome(error="It was not sent, since its owner may no longer see the event.", final=True)


class Lease:
    def __init__(self, gateway: Gateway, subscription: SubscriptionRow) -> None:
        self._gateway, self._subscription = gateway, subscription
        self._ends_at = time.monotonic() + _SECONDS

    def cut_short(self) -> None:
        self._ends_at = 0

    async def deliver(self) -> None:
        backoff = {}
        try:
            await self._send_each(await self._checked())
        except UnavailableError as error:
            log.warning("%s Deliveries wait.", error)
            backoff = {"backoff_until": now() + _OUTAGE_BACKOFF}
        async with self._gateway.database.transaction() as session:
            await session.execute(self._while_leased().values(leased_until=func.now(), **backoff))

    async def _checked(self) -> list[tuple[int, Event]]:
        """The due deliveries that the owner may see. A hidden one is deleted, or fails if the log shows it already."""
        due = select(DeliveryRow.id, DeliveryRow.event).filter_by(subscription=self._subscription.id)
        due = due.where(DeliveryRow.next_try_at <= now()).order_by(DeliveryRow.id).limit(_BATCH)
        async with self._gateway.database.transaction() as session:
            owner = await caller_named(session, self._subscription.owner)
            events = {number: Event.model_validate_json(body) for number, body in await session.execute(due)}
        visible = await visible_ids(self._gateway.services, owner, list(events.values())) if owner else set()
        hidden = DeliveryRow.id.in_(number for number, event in events.items() if event.id not in visible)
        unchecked = DeliveryRow.id.in_(events) & (DeliveryRow.state == UNCHECKED)
        async with self._gateway.database.transaction() as session:
            await session.execute(delete(DeliveryRow).where(unchecked, hidden))
            await session.execute(update(DeliveryRow).where(unchecked).values(state="pending"))
            for row in await session.scalars(select(DeliveryRow).where(hidden)):
                note_try(row, _HIDDEN, DeliveryTry(time=now(), seconds=0, status=None, error=_HIDDEN.error))
        return [(number, event) for number, event in events.items() if event.id in visible]

    async def _send_each(self, deliveries: Sequence[tuple[int, Event]]) -> None:
        kind = HTTP_KINDS.get(self._subscription.kind)
        for number, event in deliveries:
            async with self._gateway.database.transaction() as session:  # it may have been changed, or deleted
                current = await session.get(SubscriptionRow, self._subscription.id)
            if current is None or current.paused or current.backoff_until > now() or time.monotonic() > self._ends_at:
                return
            outcome, made = await send(self._gateway, current, event)
            await with_retries(partial(self._record, number, outcome, made))
            await asyncio.sleep(kind.pace_seconds if kind else 0)

    async def _record(self, number: int, outcome: Outcome, made: DeliveryTry) -> None:
        async with self._gateway.database.transaction() as session:
            if outcome.gone:
                await session.execute(self._while_leased().values(paused=True, pause_reason=outcome.error))
            elif outcome.backoff_seconds:
                until = now() + timedelta(seconds=outcome.backoff_seconds)
                await session.execute(self._while_leased().values(backoff_until=until))
            if row := await session.get(DeliveryRow, number, with_for_update=True):
                note_try(row, outcome, made)

    def _while_leased(self) -> Update:
        return update(SubscriptionRow).filter_by(id=self._subscription.id, leased_until=self._subscription.leased_until)
