import asyncio

import httpx
import pytest

from trainshed_proto.errors import UnavailableError
from trainshed_shared.web.relay import Relay, relayed


def relay(headers, *chunks):
    async def body():
        for chunk in chunks:
            if isinstance(chunk, Exception):
                raise chunk
            yield chunk

    return asyncio.run(relayed(httpx.Response(201, headers=headers, content=body())))


def test_a_short_answer_is_passed_on_whole():
    response = relay({"content-length": "4", "etag": "e", "connection": "close"}, b"ab", b"cd")
    assert (response.status_code, response.body) == (201, b"abcd")
    assert dict(response.headers) == {"content-length": "4", "etag": "e"}


def test_a_short_answer_that_breaks_off_is_an_outage_which_clients_wait_out():
    with pytest.raises(UnavailableError, match="broke off"):
        relay({"content-length": "4"}, b"ab", httpx.RemoteProtocolError("closed"))


@pytest.mark.parametrize("headers", [{}, {"content-length": "1000000"}])
def test_a_long_or_endless_answer_is_not_waited_for(headers):
    assert isinstance(relay(headers, AssertionError("It was read.")), Relay)
