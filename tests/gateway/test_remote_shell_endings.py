import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from trainshed_gateway.shells.remote import RemoteShell
from trainshed_proto.shells import DONE, EndOfInput


def test_a_cancellation_that_comes_with_the_nodes_answer_still_ends_the_call():
    async def answer_as_it_is_cancelled(*_, timeout):
        answer = asyncio.get_running_loop().create_future()
        answer.get_loop().call_soon(answer.set_result, SimpleNamespace(data=DONE))
        answer.get_loop().call_soon(asyncio.current_task().cancel)
        return await asyncio.wait_for(answer, timeout)

    bus = SimpleNamespace(check=AsyncMock(), client=SimpleNamespace(request=answer_as_it_is_cancelled))
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(RemoteShell(bus, "a").control(EndOfInput()))
