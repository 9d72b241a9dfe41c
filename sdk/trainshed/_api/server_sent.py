"""Reads Server-Sent Events as our services write them."""

import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from typing import Any

import httpx

from trainshed._transport import Transport
from trainshed_proto.errors import UnavailableError

Message = dict[str, str]


async def follow_messages(
    transport: Transport, path: str, params: Mapping[str, Any], *, resume_by: str, of: str
) -> AsyncGenerator[Message, None]:
    """Yield messages until the stream says `end`. A reconnection passes the last id as the parameter `resume_by`."""
    params, failing_since = dict(params), None
    while True:
        try:
            async with transport.stream("GET", path, params=params) as response:
                async for message in _messages_of(response):
                    if message.get("event") == "end":
                        return
                    yield message
                    params[resume_by], failing_since = message.get("id", params[resume_by]), None
            raise UnavailableError(f"The stream of {of} broke off.")
        except UnavailableError as error:
            failing_since = failing_since or time.monotonic()
            await transport.pause_or_raise(error, failing_since)


async def _messages_of(response: httpx.Response) -> AsyncIterator[Message]:
    # Split as bytes: users' text may hold U+2028 and other characters at which text would be split.
    buffer = b""
    async for chunk in response.aiter_bytes():
        *blocks, buffer = (buffer + chunk).split(b"\n\n")
        for block in blocks:
            yield {name: value for name, _, value in (line.partition(": ") for line in block.decode().split("\n"))}
