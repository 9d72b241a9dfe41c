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


def by_epoch(epochs: Array, values: Array) -> tuple[Array, Array]:
    """The points that have an epoch. Those that share one are spread evenly over its length."""
    given = np.flatnonzero(np.isfinite(epochs))
    order = given[np.argsort(epochs[given], kind="stable")]
    epochs, values = epochs[order], values[order]
    distinct, firsts, counts = np.unique(epochs, return_index=True, return_counts=True)
    with np.errstate(over="ignore"):
        widths = np.minimum(1, np.diff(distinct, append=np.inf))
    places = np.arange(len(epochs)) - np.repeat(firsts, counts)
    return epochs + places * np.repeat(widths / counts, counts), values
