"""Writes CSV, and loads the libraries that a plain install lacks."""

from __future__ import annotations

import contextlib
import csv
import importlib
import io
import itertools
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, TextIO

from trainshed_proto.errors import BadInputError, TrainshedError
from trainshed_proto.runs import spelt

if TYPE_CHECKING:
    from trainshed._job_file import PathLike

_DESCRIPTOR_FOLDERS = (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r\n]")
_SIGNED_NUMBER = re.compile(r"[+-](\d++\.?\d*+|\.\d+)([eE][+-]?\d+)?")


def write_csv(destination: PathLike | TextIO, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    write_text(destination, map(csv_line, itertools.chain([header], rows)))


def csv_line(cells: Iterable[object]) -> str:
    csv.writer(line := io.StringIO()).writerow(map(_cell, cells))
    return line.getvalue()


def write_text(destination: PathLike | TextIO, parts: Iterable[str]) -> None:
    with writing(destination), contextlib.ExitStack() as stack:
        if isinstance(destination, str | os.PathLike):
            draft = stack.enter_context(_replacing(Path(destination)))
            destination = stack.enter_context(draft.open("w", encoding="utf-8", newline=""))
        for part in parts:
            destination.write(part)


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """Where to write, so that a failure leaves `path` as it was."""
    file = Path(os.path.realpath(path))
    is_stream = path.absolute().parent in _DESCRIPTOR_FOLDERS or (path.exists() and not path.is_file())
    if is_stream or (file.exists() and not all(os.access(each, os.W_OK) for each in (file, file.parent))):
        yield path  # it cannot be replaced, or must not be
        return
    draft = file.with_name(f".trainshed-{os.urandom(8).hex()}.partial")
    try:
        draft.touch()
        if file.exists():
            shutil.copymode(file, draft)
        yield draft
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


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
