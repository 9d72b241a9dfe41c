"""Work whose length a request decides. It stays off the event loop, and each user has one piece under way."""

import asyncio
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple
from weakref import WeakValueDictionary

from starlette.concurrency import run_in_threadpool

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


def one_at_a_time(user: str) -> asyncio.Lock:
    """With it, many requests of one user take no more threads or memory than one. It is not re-entrant."""
    return _locks.setdefault(user, asyncio.Lock())


async def run_for(user: str, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    async with one_at_a_time(user):
        return await run_in_threadpool(work, *arguments)
