"""Waiting for something on the server to come about."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

T = TypeVar("T")


async def poll(
    fetch: Callable[[], Awaitable[T]], is_done: Callable[[T], bool], timeout: float | None = None, complaint: str = ""
) -> T:
    """Call `fetch` until its result is done: often at first, and then once a second."""
    began = time.monotonic()
    while not is_done(found := await fetch()):
        waited = time.monotonic() - began
        if timeout is not None and waited >= timeout:
            raise TimeoutError(f"{complaint} after {timeout:g}s.")
        await asyncio.sleep(min(1, 0.03 + waited / 10))
    return found
