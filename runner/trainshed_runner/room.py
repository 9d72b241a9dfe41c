"""A replica's wait for room in a full store."""

import time
from collections.abc import Callable
from typing import TypeVar

from trainshed_proto.errors import StoreFullError
from trainshed_proto.launch import Phase
from trainshed_runner.journal import Journal

T = TypeVar("T")

_PATIENCE_SECONDS = 10  # what has just been deleted may be about to make room


class DiscardedError(Exception):
    pass


class RoomWait:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._full_since: float | None = None
        self.is_discarded = False

    def attempt(self, step: Callable[[], T]) -> T:
        """One try of a step that uses the store. If an ended replica keeps finding it full, its report says so."""
        report = self._journal.state.report
        if self.is_discarded and report.unstored:
            raise DiscardedError
        try:
            return step()
        except StoreFullError as error:
            if report.phase == Phase.SAVING and not report.unstored:
                self._full_since = self._full_since or time.monotonic()
                if time.monotonic() >= self._full_since + _PATIENCE_SECONDS:
                    self._journal.advance(unstored=error.detail)
            raise StoreFullError("The store is full.") from error  # without the figures, or each would be a notice
