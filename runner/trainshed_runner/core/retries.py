"""Tries a blocking step again while a server that it needs is down."""

import time
from collections.abc import Callable
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_never, wait_fixed

from trainshed_proto.errors import TrainshedError, UnavailableError
from trainshed_proto.units import format_duration
from trainshed_shared.loops import error_of

T = TypeVar("T")

STORAGE_OUTAGE_SECONDS = 120

_EVERY_SECOND = wait_fixed(1)


def with_retries(
    step: Callable[[], T],
    on_failure: Callable[[str], None],
    *,
    stop: Callable[[RetryCallState], bool] = stop_never,
    wait: Callable[[RetryCallState], float] = _EVERY_SECOND,
) -> T:
    """`on_failure` is told the reason before each wait, and may raise to give up."""
    retrying = Retrying(
        retry=retry_if_exception_type(UnavailableError),
        before_sleep=lambda state: on_failure(error_of(state).detail),
        stop=stop,
        wait=wait,
        reraise=True,
    )
    return retrying(step)


def with_storage_retries(step: Callable[[], T], on_failure: Callable[[str], None] = lambda _: None) -> T:
    """A storage is somebody else's server, and may never come back. So unlike our store, it is not awaited for ever."""
    deadline = None

    def is_late(_: RetryCallState) -> bool:
        nonlocal deadline  # it counts from the first failure, since a transfer may run for hours before that
        deadline = deadline or time.monotonic() + STORAGE_OUTAGE_SECONDS
        return time.monotonic() >= deadline

    try:
        return with_retries(step, on_failure, stop=is_late)
    except UnavailableError as error:
        raise TrainshedError(f"{error.detail} It was tried for {format_duration(STORAGE_OUTAGE_SECONDS)}.") from None
