"""A few requests at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import TypeVar

T = TypeVar("T")

_WORKERS = 3


async def in_parallel(work: Callable[[], Coroutine[object, object, None]], workers: int = _WORKERS) -> None:
    """Runs `work` in several tasks. The first error ends them all."""
    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(workers):
                group.create_task(work())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


async def each_in_parallel(handle: Callable[[T], Awaitable[None]], items: Iterable[T], workers: int = _WORKERS) -> None:
    left = iter(items)

    async def work() -> None:
        for item in left:
            await handle(item)

    await in_parallel(work, workers)
