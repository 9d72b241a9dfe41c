"""Writes CSV, and loads the libraries that a plain install lacks."""

import contextlib
import csv
import importlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import TextIO

from trainshed._job_file import PathLike
from trainshed_proto.errors import BadInputError, TrainshedError
from trainshed_proto.runs import spelt

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r\n]")
_SIGNED_NUMBER = re.compile(r"[+-](\d++\.?\d*+|\.\d+)([eE][+-]?\d+)?")


def write_csv(destination: PathLike | TextIO, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    with writing(destination), contextlib.ExitStack() as stack:
        if isinstance(destination, str | os.PathLike):
            destination = stack.enter_context(Path(destination).open("w", encoding="utf-8", newline=""))
        writer = csv.writer(destination)
        writer.writerow(map(_cell, header))
        writer.writerows(map(_cell, row) for row in rows)


@contextlib.contextmanager
def writing(destination: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInputError(f"Cannot write {destination}: {error.strerror}.") from error


def optional(module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        raise TrainshedError(f"This needs {package}. Install it, or trainshed with its `analysis` extra.") from None


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe comes first."""
    if isinstance(value, str) and _FORMULA.match(value) and not _SIGNED_NUMBER.fullmatch(value):
        return f"'{value}"
    return spelt(value) if isinstance(value, float) else value
