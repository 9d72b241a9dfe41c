"""The events that one caller wants and may see, as pages or as Server-Sent Events."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

from fastapi.sse import format_sse_event
from sqlalchemy import ColumnElement

from trainshed_gateway.context import Gateway
from trainshed_gateway.events import history
from trainshed_gateway.events.history import Bookmark
from trainshed_gateway.events.visibility import visible_ids
from trainshed_proto.errors import GoneError, UnavailableError
from trainshed_proto.events import Event
from trainshed_shared.identity import Caller

_BATCH = 500
_KEEP_ALIVE_SECONDS = 15
_RETRY_SECONDS = 1


class Reader:
    def __init__(self, gateway: Gateway, caller: Caller, wanted: ColumnElement[bool], after: Bookmark) -> None:
        self._gateway, self._caller, self._wanted = gateway, caller, wanted
        self.bookmark, self.has_more = after, True

    async def read(self, limit: int = _BATCH) -> list[Event]:
        """Read the next events that the caller may see.

        The bookmark moves only once the services have said which those are.
        """
        async with self._gateway.database.transaction() as session:
            stretch = await history.read(session, self.bookmark, self._wanted, limit)
        events = [Event.model_validate_json(body) for body in stretch.bodies]
        visible = await visible_ids(self._gateway.services, self._caller, events)
        self.bookmark, self.has_more = stretch.end, stretch.more
        return [event for event in events if event.id in visible]

    async def follow(self) -> AsyncIterator[bytes]:
        """It waits out an outage. If pruning overtakes it, it ends, and the reconnection is told why."""
        yield format_sse_event(id=self.bookmark.event_id, retry=1000 * _RETRY_SECONDS)
        marked_at = time.monotonic()
        while True:
            news = self._gateway.news.next
            try:
                events = await self.read()
            except GoneError:
                return
            except UnavailableError:
                events, self.has_more = [], True
                await asyncio.sleep(_RETRY_SECONDS)
            if events:
                yield b"".join(format_sse_event(id=each.id, data_str=each.model_dump_json()) for each in events)
            if time.monotonic() >= marked_at + _KEEP_ALIVE_SECONDS:
                # The keep-alive carries an id, so that a client whose filter rarely matches can still resume from a
                # recent place.
                yield format_sse_event(id=self.bookmark.event_id)
                marked_at = time.monotonic()
            if not self.has_more:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(news.wait(), marked_at + _KEEP_ALIVE_SECONDS - time.monotonic())
