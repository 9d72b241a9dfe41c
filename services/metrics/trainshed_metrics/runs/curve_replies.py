"""Curves on their way to the client, as JSON or packed."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from fastapi import Response
from fastapi.responses import StreamingResponse
from pydantic_core import to_json

from trainshed_metrics.index.series import DOUBLE
from trainshed_metrics.runs.reduction import Array
from trainshed_proto.limits import MIB
from trainshed_proto.runs import PACKED_CURVES, SAME_X, Axis

BLOCK_POINTS = 32_768  # written at once


class Curves:
    """Curves that wait to be sent. Their points lie in a temporary file, so a slow reader costs little memory."""

    def __init__(self) -> None:
        self.headings: list[dict[str, Any]] = []  # each a `Curve` without its points
        self.lengths: list[int] = []
        self.same_x: list[bool] = []  # as the curve before
        self._last_x: Array | None = None
        self._file = tempfile.SpooledTemporaryFile(2 * MIB)  # noqa: SIM115

    def add(self, heading: dict[str, Any], x: Array, values: Array) -> None:
        self.headings.append(heading)
        self.lengths.append(len(x))
        self.same_x.append(self._last_x is not None and np.array_equal(x, self._last_x))
        self._last_x = x if len(x) <= BLOCK_POINTS else None
        for column in (x, values):
            for start in range(0, len(column), BLOCK_POINTS):
                self._file.write(np.asarray(column[start : start + BLOCK_POINTS], DOUBLE).tobytes())

    def rewound(self) -> AbstractContextManager[object]:
        """Read it within this context, which deletes the file."""
        self._file.seek(0)
        return self._file

    def skip(self, count: int) -> None:
        self._file.seek(count * DOUBLE.itemsize, os.SEEK_CUR)

    def next_numbers(self, count: int) -> Iterator[Array]:
        """The file holds each curve's x, and then its values."""
        for start in range(0, count, BLOCK_POINTS):
            yield np.frombuffer(self._file.read(min(BLOCK_POINTS, count - start) * DOUBLE.itemsize), DOUBLE)


def reply(curves: Curves, axis: Axis, accept: str) -> Response:
    if PACKED_CURVES in accept:
        blocks, media_type = as_packed(curves, axis, SAME_X in accept), PACKED_CURVES
    else:
        blocks, media_type = as_json(curves, axis), "application/json"
    if sum(curves.lengths) <= BLOCK_POINTS:
        return Response(b"".join(blocks), media_type=media_type)
    return StreamingResponse(_joined(blocks), media_type=media_type)


def as_packed(curves: Curves, axis: Axis, omits_same_x: bool) -> Iterator[bytes]:
    items = [
        heading | {"length": length} | ({"same_x": True} if same_x and omits_same_x else {})
        for heading, length, same_x in zip(curves.headings, curves.lengths, curves.same_x, strict=True)
    ]
    yield to_json({"axis": axis, "items": items}) + b"\n"
    with curves.rewound():
        for item in items:
            curves.skip(omitted := item["length"] if "same_x" in item else 0)
            yield from (block.tobytes() for block in curves.next_numbers(2 * item["length"] - omitted))


def as_json(curves: Curves, axis: Axis) -> Iterator[bytes]:
    def column(length: int, kind: type[np.number[Any]]) -> Iterator[bytes]:
        for number, block in enumerate(curves.next_numbers(length)):
            yield b"," * bool(number) + to_json(block.astype(kind).tolist(), inf_nan_mode="strings")[1:-1]

    yield b'{"axis":%b,"items":[' % to_json(axis)
    with curves.rewound():
        for number, (heading, length) in enumerate(zip(curves.headings, curves.lengths, strict=True)):
            yield b"," * bool(number) + to_json(heading)[:-1] + b',"x":['
            yield from column(length, np.int64 if axis == "step" else np.float64)
            yield b'],"values":['
            yield from column(length, np.float64)
            yield b"]}"
    yield b"]}"


def _joined(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Each block of a stream costs a hop between threads."""
    pending = bytearray()
    for block in blocks:
        pending += block
        if len(pending) >= MIB // 2:
            yield bytes(pending)
            pending.clear()
    yield bytes(pending)
