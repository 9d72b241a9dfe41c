"""Lets the metrics service read logs and points over NATS before they reach the store. Nothing here must arrive."""

import asyncio
import contextlib
from collections.abc import Mapping
from functools import partial
from typing import NoReturn

import nats.errors
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from trainshed_proto.logs import LOG_STREAM, SEGMENT_BYTES, growth_subject, read_subject
from trainshed_runner.replica import Replica
from trainshed_shared.bus import Bus

_NEWS_SECONDS = 0.05


class LiveLogs:
    def __init__(self, bus: Bus, replicas: Mapping[str, Replica]) -> None:
        self._bus, self._replicas = bus, replicas
        self._subscriptions: dict[str, Subscription] = {}
        self._changed: dict[str, Replica] = {}
        self._wake = asyncio.Event()

    def note(self, replica: Replica) -> None:
        """The replica came, went, or has more in its log."""
        self._changed[replica.id.key] = replica
        self._wake.set()

    async def serve(self) -> NoReturn:
        await self._bus.until_connected()
        while True:
            self._wake.clear()
            for key in list(self._changed):
                with contextlib.suppress(nats.errors.Error):
                    await self._announce(self._changed.pop(key))
            await asyncio.sleep(_NEWS_SECONDS)
            await self._wake.wait()

    async def _announce(self, replica: Replica) -> None:
        key, client = replica.id.key, self._bus.client
        if key not in self._replicas:
            if subscription := self._subscriptions.pop(key, None):
                await subscription.unsubscribe()
        elif key not in self._subscriptions:
            self._subscriptions[key] = await client.subscribe(read_subject(replica.id), cb=partial(self._answer, key))
        if client.is_connected:
            await client.publish(growth_subject(replica.id.job_id))

    async def _answer(self, key: str, message: Msg) -> None:
        stream, offset, length = message.data.decode().split()
        if not (replica := self._replicas.get(key)):
            return await message.respond(b"")
        spool = replica.log if stream == LOG_STREAM else replica.recorder.spool
        data = spool.read(int(offset), min(int(length), SEGMENT_BYTES))
        return await message.respond(b"%d\n%b" % (spool.size, data))
