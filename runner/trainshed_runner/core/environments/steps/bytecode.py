"""bytecode.py PREFIX [STORE]: compiles an environment's modules. Jobs may be importing them meanwhile.

STORE keeps bytecode by the identity of its source file, so a module that uv has linked from its cache once more is not
compiled again. The environment's own Python runs this, and may be as old as 3.6.
"""

import compileall
import contextlib
import importlib.util
import os
import shutil
import sys
import warnings
from collections.abc import Iterator
from multiprocessing import get_context
from pathlib import Path

_SELDOM_IMPORTED = ("tests", "test")  # a seventh of the work, with PyTorch
_MOST_PROCESSES, _MODULES_PER_TURN = 8, 16


def modules_in(prefix: Path) -> "Iterator[str]":
    for library in {each.resolve() for each in prefix.glob("lib/python*")}:
        for folder, inner, names in os.walk(library):
            inner[:] = [name for name in inner if name not in _SELDOM_IMPORTED]
            yield from (f"{folder}/{name}" for name in names if name.endswith(".py"))


def stored_for(module: str) -> "str | None":
    """None for a file that is this environment's alone."""
    status = os.lstat(module)
    if len(sys.argv) < 3 or status.st_nlink == 1:
        return None
    return f"{sys.argv[2]}/{status.st_ino}-{status.st_mtime_ns}-{status.st_size}.{sys.implementation.cache_tag}"


def compile_module(module: str) -> None:
    compiled, stored = importlib.util.cache_from_source(module), stored_for(module)
    with contextlib.suppress(OSError):
        if stored and os.access(stored, os.R_OK):
            copy(stored, compiled)
        # It fails on a template that is named like a module.
        elif compileall.compile_file(module, quiet=2) and stored:
            copy(compiled, stored)


def copy(source: str, target: str) -> None:
    """Nobody sees a part of it."""
    with contextlib.suppress(FileExistsError):
        os.mkdir(os.path.dirname(target))  # noqa: PTH102, PTH120 (pathlib would take as long as the copy)
    draft = f"{target}.{os.urandom(8).hex()}"
    shutil.copyfile(source, draft)
    os.replace(draft, target)  # noqa: PTH105


if __name__ == "__main__":
    if not sys.flags.isolated:
        python = f"{sys.argv[1]}/bin/python"
        os.execl(python, python, "-I", "-S", *sys.argv)
    warnings.simplefilter("ignore")
    with get_context("fork").Pool(min(os.cpu_count() or 1, _MOST_PROCESSES)) as pool:
        for _ in pool.imap_unordered(compile_module, modules_in(Path(sys.argv[1])), _MODULES_PER_TURN):
            pass
