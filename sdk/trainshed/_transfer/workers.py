"""A few requests at a time."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from typing import TypeVar

T = TypeVar("T")

_WORKERS = 3


@contextlib.asynccontextmanager
async def together() -> AsyncIterator[asyncio.TaskGroup]:
    """The first error ends all the tasks, and is raised as it is."""
    try:
        async with asyncio.TaskGroup() as tasks:
            yield tasks
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


async def in_parallel(work: Callable[[], Coroutine[object, object, None]], workers: int = _WORKERS) -> None:
    async with together() as tasks:
        for _ in range(workers):
            tasks.create_task(work())


async def each_in_parallel(handle: Callable[[T], Awaitable[None]], items: Iterable[T], workers: int = _WORKERS) -> None:
    left = iter(items)

    async def work() -> None:
        for item in left:
            await handle(item)

    await in_parallel(work, workers)
