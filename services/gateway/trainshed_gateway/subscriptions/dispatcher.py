"""Leases each subscription with deliveries due, and sends them in a task of its own, so none waits for another."""

import asyncio
import logging
from datetime import timedelta
from typing import NoReturn

from sqlalchemy import exists, func, select, update

from trainshed_gateway.context import Gateway
from trainshed_gateway.subscriptions.deliveries import WAKE_DISPATCHER
from trainshed_gateway.subscriptions.lease import Lease
from trainshed_gateway.subscriptions.poster import TRY_SECONDS
from trainshed_gateway.tables import DeliveryRow, SubscriptionRow
from trainshed_shared.database import now
from trainshed_shared.loops import wait_for, with_retries

log = logging.getLogger(__name__)

# Far longer than a lease is used, so that another replica takes over only from one that has died.
_LEASE_LENGTH = timedelta(seconds=60)
_RETRY_SECONDS, _SWEEP_SECONDS = 2, 15
_ANY_PENDING = select(exists().where(DeliveryRow.next_try_at.is_not(None)))


class Dispatcher:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._wake = gateway, gateway.database.signal(WAKE_DISPATCHER)
        self._leases: dict[asyncio.Task[None], Lease] = {}
        self._any_is_pending = True

    async def run(self) -> NoReturn:
        try:
            while True:
                await with_retries(self._start_leases)
                await wait_for(self._wake, _RETRY_SECONDS if self._any_is_pending else _SWEEP_SECONDS)
        finally:
            await self._finish_leases()

    async def _start_leases(self) -> None:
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
            SubscriptionRow.backoff_until <= now(),
            due,
        )
        claim = update(SubscriptionRow).where(
            SubscriptionRow.id.in_(free.with_for_update(key_share=True, skip_locked=True))
        )
        async with self._gateway.database.transaction() as session:
            claimed = list(
                await session.scalars(claim.values(leased_until=func.now() + _LEASE_LENGTH).returning(SubscriptionRow))
            )
            self._any_is_pending = bool(await session.scalar(_ANY_PENDING))
        for subscription in claimed:
            lease = Lease(self._gateway, subscription)
            task = asyncio.create_task(lease.deliver())
            task.add_done_callback(self._end_lease)
            self._leases[task] = lease

    def _end_lease(self, task: asyncio.Task[None]) -> None:
        del self._leases[task]
        if not task.cancelled() and (error := task.exception()):
            log.error("Sending to a subscription failed. It is tried again once its lease lapses.", exc_info=error)
        self._wake.set()  # for what fell due meanwhile

    async def _finish_leases(self) -> None:
        """Wait for the messages under way. The next gateway would send again one that was cut off."""
        for lease in self._leases.values():
            lease.cut_short()
        if self._leases:
            for task in (await asyncio.wait(self._leases, timeout=TRY_SECONDS))[1]:
                task.cancel()
