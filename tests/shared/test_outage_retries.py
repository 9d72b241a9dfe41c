"""Steps that are tried again while a server is down."""

import asyncio

import pytest
from tenacity import stop_after_attempt, wait_none

from trainshed_proto.errors import BadInputError, UnavailableError
from trainshed_runner.core import retries
from trainshed_shared.loops import with_retries


def failing(*errors):
    left = list(errors)

    def step():
        if left:
            raise left.pop(0)
        return "done"

    return step


def test_a_service_waits_an_outage_out_and_logs_one_line_for_each_failure(caplog):
    step = failing(UnavailableError("Down."), UnavailableError("Still down."))
    assert asyncio.run(with_retries(lambda: asyncio.to_thread(step))) == "done"
    assert caplog.messages == ["Down. Trying again.", "Still down. Trying again."]


def test_another_error_is_not_retried():
    with pytest.raises(BadInputError):
        asyncio.run(with_retries(lambda: asyncio.to_thread(failing(BadInputError("No.")))))
    with pytest.raises(BadInputError):
        retries.with_retries(failing(BadInputError("No.")), pytest.fail)


def test_a_cancellation_ends_the_retries():
    async def cancelled():
        async with asyncio.timeout(0):
            await with_retries(asyncio.Event().wait)

    with pytest.raises(TimeoutError):
        asyncio.run(cancelled())


def test_a_node_tells_each_reason_and_raises_the_last_when_it_stops(caplog):
    step, reasons = failing(*map(UnavailableError, "abc")), []
    with pytest.raises(UnavailableError, match="c"):
        retries.with_retries(step, reasons.append, stop=stop_after_attempt(3), wait=wait_none())
    assert (reasons, caplog.messages) == (["a", "b"], [])


def test_whoever_is_told_of_a_failure_can_give_up():
    with pytest.raises(InterruptedError):
        retries.with_retries(failing(UnavailableError("Down.")), lambda _: failing(InterruptedError())())
