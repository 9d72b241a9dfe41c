"""How points join a series, and how curves are reduced."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from trainshed_metrics.index.series import CHUNK_POINTS, chunks_to_keep, merged
from trainshed_metrics.runs.reduction import by_epoch, reduced

seeded = settings(derandomize=True, deadline=None, max_examples=200)


def points(steps, *, epochs=None, times=None, values=None):
    return np.array([steps, *(column or [None] * len(steps) for column in (epochs, times, values))], float)


def test_points_are_sorted_and_the_last_of_a_step_stays():
    result = merged(points([1, 2], values=[1, 2]), points([3, 0, 2, 3], values=[30, 0, 20, 31]))
    assert (result[0].tolist(), result[3].tolist()) == ([0, 1, 2, 3], [0, 1, 20, 31])


def test_points_that_trickle_in_make_few_chunks_and_are_seldom_rewritten():
    chunks, rewritten = [], 0
    for step in range(30_000):
        kept = chunks_to_keep(chunks, step, 1)
        size = 1 + sum(count for _, count in chunks[kept:])
        chunks[kept:], rewritten = [(step, size)], rewritten + size
        assert size <= CHUNK_POINTS
    assert len(chunks) < 20
    assert rewritten < 15 * 30_000


def test_a_redone_step_reopens_every_chunk_from_it_on():
    full = [(CHUNK_POINTS * number - 1, CHUNK_POINTS) for number in (1, 2, 3)]
    assert [chunks_to_keep(full, step, 1) for step in (0, CHUNK_POINTS - 1, CHUNK_POINTS, 10**6)] == [0, 0, 1, 3]


@seeded
@given(st.lists(st.floats(), min_size=1, max_size=300), st.integers(5, 60))
def test_a_reduced_curve_keeps_its_ends_its_extremes_and_a_nan(values, size):
    values = np.array(values)
    x, kept = reduced(np.arange(len(values)), values, size)
    assert len(x) <= size
    assert (x[0], x[-1], sorted(set(x))) == (0, len(values) - 1, list(x))
    np.testing.assert_array_equal(kept, values[x])
    for summary in (np.fmin.reduce, np.fmax.reduce, lambda each: np.isnan(each).any()):
        np.testing.assert_equal(summary(kept), summary(values))


def test_every_lone_spike_survives():
    values = np.linspace(1, 0, 100_000)
    spikes = np.arange(500, 100_000, 4999)
    values[spikes] += np.resize([3, -3], len(spikes))
    assert set(spikes) <= set(reduced(np.arange(len(values)), values, 100)[0])


def test_an_epochs_points_are_spread_over_it():
    x, values = by_epoch(np.array([0, 0, np.nan, 2, 2, 2.5]), np.arange(6.0))
    assert (x.tolist(), values.tolist()) == ([0, 0.5, 2, 2.25, 2.5], [0, 1, 3, 4, 5])
    assert by_epoch(np.array([np.nan]), np.zeros(1))[0].size == 0
