"""Tells the followers of a job's log that its state has changed, so that they need not keep asking."""

import asyncio
import contextlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NoReturn

from nats.aio.msg import Msg

from trainshed_shared.bus import EVENTS_PREFIX, Bus
from trainshed_shared.loops import with_retries


class JobNews:
    def __init__(self) -> None:
        self._listeners: defaultdict[str, list[Callable[[], None]]] = defaultdict(list)

    async def listen(self, bus: Bus) -> NoReturn:
        await with_retries(bus.check)
        await bus.client.subscribe(f"{EVENTS_PREFIX}.job.*", cb=self._pass_on)
        while True:
            await asyncio.Future()

    @contextlib.contextmanager
    def telling(self, job_id: str, listener: Callable[[], None]) -> Iterator[None]:
        self._listeners[job_id].append(listener)
        try:
            yield
        finally:
            self._listeners[job_id].remove(listener)
            if not self._listeners[job_id]:
                del self._listeners[job_id]

    async def _pass_on(self, message: Msg) -> None:
        for listener in self._listeners.get(json.loads(message.data)["subject"], ()) if self._listeners else ():
            listener()
