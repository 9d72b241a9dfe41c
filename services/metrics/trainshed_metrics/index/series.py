"""A series as an array, and how new points join it. Pure."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trainshed_proto.points import PointsRecord

# Four rows, with a column for each point. An epoch that was not given is NaN.
Points = NDArray[np.float64]
STEP, EPOCH, TIME, VALUE = range(4)
COLUMNS = ("steps", "epochs", "times", "values")
DOUBLE = np.dtype("<f8")

CHUNK_POINTS = 8192


class View(NamedTuple):
    """How the points that one attempt tracked appear in their run's curve."""

    shift: float = 0  # is added to steps that Aim counted from zero
    until: float = math.inf  # points after this time were rolled back
    below: float = math.inf  # and so were those from this step on

    @classmethod
    def in_state(cls, state: Mapping[str, Any]) -> "View":
        return cls(*map(float, state.get("view", ())))

    def of(self, points: Points) -> Points:
        shown = points[:, (points[TIME] <= self.until) & (points[STEP] + self.shift < self.below)]
        shown[STEP] += self.shift
        return shown


def points_of(records: Iterable[PointsRecord]) -> Points:
    return np.hstack([np.array([getattr(record, column) for column in COLUMNS], DOUBLE) for record in records])


def from_chunks(chunks: Iterable[Sequence[bytes]]) -> Points:
    return np.hstack([np.empty((4, 0)), *(np.array([np.frombuffer(row, DOUBLE) for row in chunk]) for chunk in chunks)])


def merged(old: Points, new: Points) -> Points:
    """In the order of their steps. Of the points with one step, the last to come stays."""
    both = np.hstack([old, new])
    both = both[:, np.argsort(both[STEP], kind="stable")]
    return both[:, np.diff(both[STEP], append=np.inf) != 0]


def chunks_to_keep(chunks: Sequence[tuple[int, int]], first_step: float, arriving: int) -> int:
    """How many of the chunks, given by last step and count, stay as they are when points from this step on arrive.

    Small chunks at the end join the new one as the digits of a counter carry. So a series has few chunks, and
    a point is rewritten only a few times.
    """
    kept = sum(last_step < first_step for last_step, _ in chunks)
    arriving += sum(count for _, count in chunks[kept:])
    while kept and (count := chunks[kept - 1][1]) < 2 * arriving and count + arriving <= CHUNK_POINTS:
        kept, arriving = kept - 1, arriving + count
    return kept
