"""Shapes a curve for drawing. Pure."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
FEWEST_POINTS = 5


def reduced(x: Array, values: Array, size: int) -> tuple[Array, Array]:
    """At most `size` of the points: the two ends, and of each stretch its lowest, its highest and its first NaN."""
    if len(values) <= size:
        return x, values
    is_nan = np.isnan(values)
    stretches = (size - 2) // (3 if is_nan.any() else 2)
    starts = np.arange(stretches) * len(values) // stretches
    lengths = np.diff(starts, append=len(values))
    chosen = [np.array([0, len(values) - 1])]
    extremes = (values == np.repeat(pick.reduceat(values, starts), lengths) for pick in (np.fmin, np.fmax))
    for marked in (*extremes, is_nan):
        places = np.flatnonzero(marked)
        first_in_each = np.searchsorted(places, starts)
        chosen.append(places[first_in_each[first_in_each < len(places)]])
    kept = np.unique(np.concatenate(chosen))
    return x[kept], values[kept]


def in_order(x: Array, values: Array) -> tuple[Array, Array]:
    if (x[1:] >= x[:-1]).all():  # as it nearly always is, and a sort copies everything
        return x, values
    order = np.argsort(x, kind="stable")
    return x[order], values[order]


def by_epoch(epochs: Array, values: Array) -> tuple[Array, Array]:
    """The points that have an epoch. Those that share one are spread evenly over its length."""
    if not (is_given := np.isfinite(epochs)).all():
        epochs, values = epochs[is_given], values[is_given]
    epochs, values = in_order(epochs, values)
    firsts = np.flatnonzero(np.append(len(epochs) > 0, epochs[1:] != epochs[:-1]))
    counts = np.diff(firsts, append=len(epochs))
    with np.errstate(over="ignore"):
        widths = np.minimum(1, np.diff(epochs[firsts], append=np.inf))
    x = np.arange(len(epochs), dtype=np.float64)  # changed in place, since a curve may have millions of points
    x -= np.repeat(firsts, counts)
    x *= np.repeat(widths / counts, counts)
    x += epochs
    return x, values
