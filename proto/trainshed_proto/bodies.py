"""Reads a large body from httpx cheaply."""

from collections.abc import AsyncIterator

import httpx

from trainshed_proto.limits import MIB


def large_blocks(response: httpx.Response) -> AsyncIterator[bytes]:
    """Like `aiter_raw`. httpx asks its socket for 64 KiB at a time, has no option for more, and pays for each block."""
    if stream := response.extensions.get("network_stream"):
        stream.read = lambda max_bytes, timeout=None: type(stream).read(stream, MIB, timeout)
    return response.aiter_raw()
