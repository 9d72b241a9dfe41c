"""bytecode.py ACTION STORE FOLDER...: compiles an environment's modules, since no job can write to it.

`store` compiles them into STORE, and `link` also puts the result beside them. STORE keeps bytecode by the identity of
its source file, so a module is compiled once, however often uv links it from its cache. One that uv is still writing
will have another identity when it is complete.

The environment's own Python runs this, and may be an old one.
"""

from __future__ import annotations

import contextlib
import os
import py_compile
import sys
import warnings
from collections.abc import Iterator
from multiprocessing import get_context
from pathlib import Path

_SELDOM_IMPORTED = ("tests", "test")  # a seventh of the work, with PyTorch
_MOST_PROCESSES, _MODULES_PER_TURN = 8, 8
_TAG = sys.implementation.cache_tag


def modules_in(tops: list[str], store: str) -> Iterator[tuple[str, str, str]]:
    """Each one's folder and name, and its bytecode's path in the store."""
    for top in tops:
        for folder, inner, names in os.walk(top):
            inner[:] = [name for name in inner if name not in _SELDOM_IMPORTED]
            for name in (each[:-3] for each in names if each.endswith(".py")):
                with contextlib.suppress(FileNotFoundError):  # uv has moved it
                    status = os.lstat(f"{folder}/{name}.py")
                    yield folder, name, f"{store}/{status.st_ino}-{status.st_mtime_ns}-{status.st_size}.{_TAG}"


def compile_module(stored: str, source: str) -> None:
    with contextlib.suppress(OSError, py_compile.PyCompileError):  # such as a template that is named like a module
        py_compile.compile(source, stored, doraise=True)


def main(action: str, store: str, *tops: str) -> None:
    Path(store).mkdir(exist_ok=True)
    modules = list(modules_in(list(tops), store))
    sources = {stored: f"{folder}/{name}.py" for folder, name, stored in modules if not os.access(stored, os.F_OK)}
    if sources:
        with get_context("fork").Pool(min(os.cpu_count() or 1, _MOST_PROCESSES)) as pool:
            pool.starmap(compile_module, sources.items(), _MODULES_PER_TURN)
    if action == "link":
        for folder in {folder for folder, _, _ in modules}:
            with contextlib.suppress(OSError):
                Path(folder, "__pycache__").mkdir()
        for folder, name, stored in modules:
            with contextlib.suppress(OSError):  # it did not compile, or the package brought its own
                os.link(stored, f"{folder}/__pycache__/{name}.{_TAG}.pyc")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(*sys.argv[1:])
