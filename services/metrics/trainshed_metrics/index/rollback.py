"""Until when a run's points belong to the weights that a later attempt restored. Pure.

The checkpoint's time gives a first answer. The steps at which the attempt goes on then correct it, since a script may
load an older checkpoint than its newest file, or one that it keeps outside its outputs.
"""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from trainshed_metrics.index.series import EPOCH, STEP, TIME, Points

_CLOCK_SLACK = 0.01  # the kernel stamps files with a coarser clock than a script's
_TOO_MANY_TO_SKIP = 10  # an attempt that trained over this many points again would have logged one of them


class Start(NamedTuple):
    """A series' first point in an attempt."""

    step: int
    epoch: float | None
    counted: bool  # the script gave no steps, so only the epoch says how far it is

    @property
    def axis(self) -> int:
        return EPOCH if self.counted else STEP

    @property
    def position(self) -> float:
        return self.step if not self.counted else math.nan if self.epoch is None else self.epoch


def saved_until(restored_at: float | None) -> float:
    return -math.inf if restored_at is None else restored_at + _CLOCK_SLACK


def unchanged_until(series: Collection[Points], saved_at: float, *, one_run: bool = True) -> float:
    """The last moment before training is seen to go on. What was logged until then evaluates the saved weights.

    That is a point at the step of the save. In a run that logs every step it may also have a lower one, such as
    an epoch's number.
    """
    saved = [part for points in series if (part := points[:, points[TIME] <= saved_at]).size]
    if not saved:
        return saved_at
    latest = max(saved, key=lambda points: points[TIME].max())
    step = latest[STEP, latest[TIME].argmax()]
    lowest = -math.inf if one_run and step - 1 in latest[STEP] else step
    moved_at = math.inf
    for points in series:
        later = points[:, points[TIME] > saved_at]
        later = later[:, np.argsort(later[TIME], kind="stable")]
        evaluations = int(later.size > 0 and lowest <= later[STEP, 0] <= step)
        moved_at = later[TIME, evaluations:].min(initial=moved_at)
    return math.nextafter(moved_at, -math.inf)


def densest(series: Mapping[str, Points]) -> str:
    """The metric that shows best how far training is."""
    return max(series, key=lambda key: series[key].shape[1])


def corrected(series: Mapping[str, Points], until: float, starts: Mapping[str, Start]) -> dict[str, float]:
    """For each metric, the time up to which its points stay, given where the next attempt took the run up."""
    common = {key: start for key, start in starts.items() if key in series}
    restored = until > -math.inf
    unbroken = [key for key, start in common.items() if _follows_on(series[key], start, restored)]
    main = densest(series)
    if main in common and (went_back_to := _went_back_to(series[main], common[main], until)) < until:
        return {key: until if key in unbroken else went_back_to for key in series}
    redone_at = math.inf
    for key, start in common.items():
        points = series[key]
        if key == main or (points[start.axis] < start.position).any():  # unlike one that each start logs anew
            redone = (points[start.axis] >= start.position) & (points[TIME] > until)
            redone_at = points[TIME, redone].min(initial=redone_at)
    skipped = (series[key][TIME, series[key][common[key].axis] < common[key].position].max() for key in unbroken)
    covered = max((time for time in skipped if until < time < redone_at), default=None)
    return dict.fromkeys(series, until if covered is None else unchanged_until(series.values(), covered))


def _follows_on(points: Points, start: Start, restored: bool) -> bool:
    """Whether the new attempt's first point is the one that was due next."""
    earlier = np.unique(points[start.axis, points[start.axis] < start.position])
    if len(earlier) < 2:
        return restored and len(earlier) == 1 and bool(start.position - earlier[0] == 1)
    gap, strides = start.position - earlier[-1], np.diff(earlier)
    return bool(gap == strides[-1] or (len(earlier) >= _TOO_MANY_TO_SKIP and gap <= strides.max()))


def _went_back_to(points: Points, start: Start, until: float) -> float:
    """The time to which the attempt went back, or infinity if it repeats nothing that the checkpoint seemed to cover.

    One repeated step does not count, since many scripts do their last step again.
    """
    redone = points[:, (points[start.axis] >= start.position) & (points[TIME] <= until)]
    if len(np.unique(redone[start.axis])) < 2:
        return math.inf
    is_from_the_top = not (points[start.axis] < start.position).any()
    return -math.inf if is_from_the_top else math.nextafter(redone[TIME].min(), -math.inf)
