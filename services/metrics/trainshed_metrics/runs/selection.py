"""Filters and sorts runs, and finds the hyperparameters that differ. Pure."""

import operator
import re
from collections.abc import Sequence
from typing import Any

from trainshed_proto.errors import BadInputError, did_you_mean
from trainshed_proto.run_queries import Column, Condition, Order

Row = dict[str, Any]
_Value = int | float | str

_NUMBER = re.compile(r"[+-]?(\d++\.?\d*+|\.\d++)(e[+-]?\d++)?|[+-]?inf(inity)?", re.ASCII | re.IGNORECASE)
_WORDS = {"true": "true", "false": "false", "none": "null", "null": "null", "nan": "NaN"}


def selected(rows: list[Row], where: Sequence[Condition], order: Sequence[Order]) -> list[Row]:
    for field, columns in (("where", where), ("order", order)):
        for column in columns if rows else ():
            _check_known(field, column, rows)
    rows = [row for row in rows if all(_meets(row, condition) for condition in where)]
    for column in reversed(order):
        rows = _sorted(rows, column)
    return rows


def differing(rows: Sequence[Row]) -> list[str]:
    written: dict[str, list[object]] = {}
    for row in rows:
        for name, value in row["hyperparameters"].items():
            written.setdefault(name, []).append(value)
    return [
        name
        for name, values in written.items()
        if len(values) < len(rows) or any(_comparable(value) != _comparable(values[0]) for value in values)
    ]


def _comparable(value: object) -> _Value:
    """A job file gives text and a script gives numbers, so `1e-2` and 0.01 are the same."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    text = str(value)
    if _NUMBER.fullmatch(text):
        return int(text) if text.isdigit() and len(text) < 100 else float(text)  # a long seed stays exact
    return _WORDS.get(text.lower(), text)


def _cell(row: Row, column: Column) -> object:
    """Raises KeyError if the run lacks it."""
    if column.metric is None:
        return row["hyperparameters"][column.hyperparameter]
    metrics = row["metrics"]
    if column.metric not in metrics:
        namesakes = [summary for summary in metrics.values() if summary["name"] == column.metric]
        if len(namesakes) == 1:
            return namesakes[0][column.of]
    return metrics[column.metric][column.of]


def _value(row: Row, column: Column) -> _Value | None:
    try:
        return _comparable(_cell(row, column))
    except KeyError:
        return None


def _meets(row: Row, condition: Condition) -> bool:
    found, wanted = _value(row, condition), _comparable(condition.value)
    if found is None:
        return False
    if condition.op == "contains":
        return condition.value.casefold() in str(_cell(row, condition)).casefold()
    if condition.op not in ("eq", "ne") and isinstance(found, str) != isinstance(wanted, str):
        return False
    return bool(getattr(operator, condition.op)(found, wanted))


def _sorted(rows: list[Row], order: Order) -> list[Row]:
    """Numbers come before text."""
    cells = [(_value(row, order), row) for row in rows]
    numbers = [(value, row) for value, row in cells if isinstance(value, int | float)]
    texts = [(value, row) for value, row in cells if isinstance(value, str) and value != "NaN"]
    ranked = [sorted(part, key=operator.itemgetter(0), reverse=order.descending) for part in (numbers, texts)]
    return [row for part in ranked for _, row in part] + [row for value, row in cells if value in (None, "NaN")]


def _check_known(field: str, column: Column, rows: list[Row]) -> None:
    """Refuse a column that no run has. A typo would otherwise give an empty or unsorted table, and no reason."""
    if any(_value(row, column) is not None for row in rows):
        return
    kind, name = ("metric", column.metric) if column.metric else ("hyperparameter", column.hyperparameter or "")
    metrics = {key: summary["name"] for row in rows for key, summary in row["metrics"].items()}
    if namesakes := [key for key, own in metrics.items() if name in (key, own)]:
        mend = f"Give its context too: {', '.join(namesakes[:5])}." if column.metric else f"Try `last({namesakes[0]})`."
        raise BadInputError.at(field, f"`{name}` is a metric. {mend}")
    known = metrics if column.metric else {key for row in rows for key in row["hyperparameters"]}
    raise BadInputError.at(field, f"None of these runs has the {kind} `{name}`.{did_you_mean(name, known)}")
