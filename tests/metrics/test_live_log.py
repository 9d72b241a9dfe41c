import asyncio
import contextlib
from types import SimpleNamespace
from unittest.mock import AsyncMock

from trainshed_metrics.logs import live_log
from trainshed_metrics.logs.news import JobNews
from trainshed_proto.errors import NotFoundError
from trainshed_proto.jobs import JobState


class AlwaysOneMore:
    def __init__(self, _logs, cursor, secrets):
        self.cursor, self._start = cursor, cursor

    async def has_more(self):
        return self.cursor == self._start

    async def read(self, *_):
        self.cursor += "+"
        return []


def test_a_log_that_never_pauses_ends_once_its_job_is_hidden(monkeypatch):
    monkeypatch.setattr(live_log, "LogReader", AlwaysOneMore)
    monkeypatch.setattr(live_log, "_RECHECK_SECONDS", 0)
    bus = SimpleNamespace(signal=lambda _: contextlib.nullcontext(asyncio.Event()))
    metrics = SimpleNamespace(bus=bus, job_news=JobNews(), job=AsyncMock(side_effect=NotFoundError("It is hidden.")))
    job = SimpleNamespace(id="t-1", state=JobState.RUNNING)

    async def batches():
        async with asyncio.timeout(30):
            return [each async for each in live_log.follow(metrics, None, job, AsyncMock(), "0", "")][1:]

    assert len(asyncio.run(batches())) == 1
