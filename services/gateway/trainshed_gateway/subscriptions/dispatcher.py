"""Gives each subscription that has something due a turn of its own, so that a slow receiver delays no other."""

import asyncio
import logging
from datetime import timedelta
from typing import NoReturn

from sqlalchemy import exists, func, select, update

from trainshed_gateway.context import Gateway
from trainshed_gateway.subscriptions.deliveries import WAKE_COURIER
from trainshed_gateway.subscriptions.posting import TRY_SECONDS
from trainshed_gateway.subscriptions.turn import Turn
from trainshed_gateway.tables import DeliveryRow, SubscriptionRow
from trainshed_shared.database import now
from trainshed_shared.loops import wait_for, with_retries

log = logging.getLogger(__name__)

# Far longer than a turn, so that another replica takes over only from one that has died.
_LEASE = timedelta(seconds=60)
_RETRY_SECONDS, _SWEEP_SECONDS = 2, 15
_ANY_PENDING = select(exists().where(DeliveryRow.next_try_at.is_not(None)))


class Courier:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._wake = gateway, gateway.database.signal(WAKE_COURIER)
        self._turns: dict[asyncio.Task[None], Turn] = {}
        self._any_is_pending = True

    async def run(self) -> NoReturn:
        try:
            while True:
                await with_retries(self._start_turns)
                await wait_for(self._wake, _RETRY_SECONDS if self._any_is_pending else _SWEEP_SECONDS)
        finally:
            await self._finish_turns()

    async def _start_turns(self) -> None:
        # Not cancelled halfway, which would leave leases that nobody holds.
        claiming = asyncio.create_task(self._claim())
        try:
            await asyncio.shield(claiming)
        finally:
            await asyncio.wait([claiming])

    async def _claim(self) -> None:
        due = exists().where(DeliveryRow.subscription == SubscriptionRow.id, DeliveryRow.next_try_at <= now())
        free = select(SubscriptionRow.id).where(
            ~SubscriptionRow.paused,
            SubscriptionRow.leased_until <= func.now(),
            SubscriptionRow.rests_until <= now(),
            due,
        )
        claim = update(SubscriptionRow).where(
            SubscriptionRow.id.in_(free.with_for_update(key_share=True, skip_locked=True))
        )
        async with self._gateway.database.transaction() as session:
            claimed = list(
                await session.scalars(claim.values(leased_until=func.now() + _LEASE).returning(SubscriptionRow))
            )
            self._any_is_pending = bool(await session.scalar(_ANY_PENDING))
        for subscription in claimed:
            turn = Turn(self._gateway, subscription)
            task = asyncio.create_task(turn.take())
            task.add_done_callback(self._end_turn)
            self._turns[task] = turn

    def _end_turn(self, task: asyncio.Task[None]) -> None:
        del self._turns[task]
        if not task.cancelled() and (error := task.exception()):
            log.error("A subscription's turn failed. It gets another once its lease lapses.", exc_info=error)
        self._wake.set()  # for what fell due meanwhile

    async def _finish_turns(self) -> None:
        """A try that was cut off would be made again by the next gateway, though it may have arrived."""
        for turn in self._turns.values():
            turn.cut_short()
        if self._turns:
            for task in (await asyncio.wait(self._turns, timeout=TRY_SECONDS))[1]:
                task.cancel()
