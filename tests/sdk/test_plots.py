"""No finite value breaks a picture or a chart in the terminal."""

import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trainshed import Curve, Curves
from trainshed.cli.charts import chart
from trainshed_metrics.runs.reduction import by_epoch

LARGEST = sys.float_info.max
finite = st.floats(allow_nan=False, allow_infinity=False)


def curve(x, values, metric="loss"):
    names = dict.fromkeys(["run", "job_id", "job_name", "replica", "name"], "job")
    return Curve(**names, metric=metric, context={}, points=len(x), x=x, values=values)


@pytest.mark.parametrize(
    ("values", "factor"),
    [([1, 1e308, -1e308], "1e+308"), ([LARGEST], "1e+308"), ([-LARGEST, 0], "1e+308"), ([0, 5e-324], "1e-307")],
)
def test_a_picture_draws_extreme_numbers_in_a_unit_that_it_names(tmp_path, values, factor):
    Curves(axis="epoch", items=[curve(sorted(values), values)]).plot(tmp_path / "curves.svg")
    assert (tmp_path / "curves.svg").read_text().count(f"\N{MULTIPLICATION SIGN} {factor}") == 2


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.tuples(finite, finite), min_size=1, max_size=8))
def test_a_chart_reaches_its_top_and_its_bottom_and_has_finite_labels(points):
    x, values = by_epoch(*np.array(points).T)
    *rows, _, ends = chart([("*", curve(x.tolist(), values.tolist()))], 40)
    assert "*" in rows[0]
    assert "*" in rows[-1]
    assert len({row.index("|") for row in rows}) == 1
    assert not any(word in line for line in (*rows, ends) for word in ("inf", "nan"))
