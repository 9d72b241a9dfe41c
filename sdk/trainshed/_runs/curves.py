"""A set of curves."""

from __future__ import annotations

import io
import json
import sys
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, TextIO

from pydantic import TypeAdapter
from pydantic_core import to_json

from trainshed._runs.exports import csv_line, optional, write_text
from trainshed._runs.pictures import draw
from trainshed_proto.runs import Axis, Curve, CurveSet

if TYPE_CHECKING:
    import pandas

    from trainshed._job_file import PathLike


class Curves(CurveSet):
    @classmethod
    def unpack(cls, content: bytes) -> Curves:
        """Decode a reply in the `PACKED_CURVES` format.

        Validation is skipped: it would dominate for a million points.
        """
        reply, items = io.BytesIO(content), list[Curve]()
        heading = json.loads(reply.readline())
        for item in heading["items"]:
            x = items[-1].x.copy() if item.pop("same_x", False) else _read_doubles(reply, item["length"])
            values = _read_doubles(reply, item.pop("length"))
            items.append(Curve.model_construct(**item, x=x, values=values))
        return cls.model_construct(axis=heading["axis"], items=items)

    def by_metric(self) -> dict[str, list[Curve]]:
        grouped: dict[str, list[Curve]] = {}
        for curve in self.items:
            grouped.setdefault(curve.metric, []).append(curve)
        return grouped

    def labels(self) -> dict[str, str]:
        """For a legend, by the run's id: its job's name where that tells it apart."""
        names = {curve.job_id: curve.job_name for curve in self.items}
        uses = Counter(names.values())
        return {
            curve.run: curve.run.replace(curve.job_id, curve.job_name) if uses[curve.job_name] == 1 else curve.run
            for curve in self.items
        }

    def to_dataframe(self) -> pandas.DataFrame:
        """A row for each point: `run`, `job_name`, `metric`, the axis, and `value`."""
        frame: pandas.DataFrame = optional("pandas").DataFrame(self._rows(), columns=_header(self.axis))
        return frame

    def to_csv(self, destination: PathLike | TextIO) -> None:
        write_curves(destination, self.axis, self.items)

    def plot(self, path: PathLike) -> None:
        """Draw a panel for each metric, as PNG, SVG or PDF. A cross on its top edge marks a NaN or an infinity."""
        draw(self.by_metric(), self.labels(), self.axis, path)

    def _rows(self) -> Iterator[tuple[object, ...]]:
        for curve in self.items:
            for x, value in zip(curve.x, curve.values, strict=True):
                yield curve.run, curve.job_name, curve.metric, int(x) if self.axis == "step" else x, value


def write_curves(destination: PathLike | TextIO, axis: Axis, curves: Iterable[Curve]) -> None:
    write_text(destination, _csv_parts(axis, curves))


def _csv_parts(axis: Axis, curves: Iterable[Curve]) -> Iterator[str]:
    """A million rows take `csv` seconds. So only the text goes through it, once, and the numbers through JSON."""
    as_json = TypeAdapter(list[float], config={"ser_json_inf_nan": "constants"}).dump_json
    x, x_cells = list[float](), tuple[bytes, ...]()
    yield csv_line(_header(axis))
    for curve in (each for each in curves if each.x):
        if curve.x != x:
            x = curve.x
            x_cells = tuple((to_json(list(map(int, x))) if axis == "step" else as_json(x))[1:-1].split(b","))
        names = csv_line([curve.run, curve.job_name, curve.metric]).removesuffix("\r\n")
        start = names.replace("%", "%%").encode() + b",%b,"  # what goes before each value, with a place for its x
        rows = as_json(curve.values)[1:-1].replace(b",", b"\r\n" + start)
        yield (b"".join([start, rows, b"\r\n"]) % x_cells).decode()


def _header(axis: Axis) -> list[str]:
    return ["run", "job_name", "metric", axis, "value"]


def _read_doubles(reply: io.BytesIO, count: int) -> list[float]:
    (numbers := array("d")).fromfile(reply, count)
    if sys.byteorder == "big":
        numbers.byteswap()
    return numbers.tolist()
