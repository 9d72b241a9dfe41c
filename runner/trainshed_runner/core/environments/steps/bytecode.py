"""bytecode.py PREFIX [STORE]: compiles an environment's modules. Jobs may be importing them meanwhile.

STORE keeps bytecode by the identity of its source file, so a module that uv has linked from its cache once more is not
compiled again. Nothing else writes to either folder. The environment's own Python runs this, and may be as old as 3.6.
"""

import contextlib
import errno
import importlib.util
import os
import sys
import warnings
from collections.abc import Iterator
from importlib.machinery import SourceFileLoader
from pathlib import Path

_SELDOM_IMPORTED = ("tests", "test")  # a seventh of the work, with PyTorch
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Loader(SourceFileLoader):
    """Its `get_code` compiles a module unless that has fresh bytecode, and gives the result to `set_data`."""

    bytecode = b""

    def set_data(self, path: str, data: bytes, **_: object) -> None:  # type: ignore[override]
        self.bytecode = bytes(data)


def modules_in(prefix: Path) -> "Iterator[Path]":
    for library in {each.resolve() for each in prefix.glob("lib/python*")}:
        for folder, inner, names in os.walk(library):
            inner[:] = [name for name in inner if name not in _SELDOM_IMPORTED]
            yield from (Path(folder, name) for name in names if name.endswith(".py"))


def stored_for(module: Path, store: "Path | None") -> "Path | None":
    """None for a file that is this environment's alone."""
    status = module.lstat()
    if not store or status.st_nlink == 1:
        return None
    return store / f"{status.st_ino}-{status.st_mtime_ns}-{status.st_size}.{sys.implementation.cache_tag}"


def compile_module(module: Path, prefix: Path, store: "Path | None") -> None:
    compiled, stored = Path(importlib.util.cache_from_source(str(module))), stored_for(module, store)
    if stored and stored.exists() and not compiled.exists():
        return write_whole(compiled, stored.read_bytes(), prefix)
    loader = Loader(module.stem, str(module))
    with contextlib.suppress(Exception):  # such as a template that is named like a module
        loader.get_code(module.stem)
    if loader.bytecode:
        write_whole(compiled, loader.bytecode, prefix)
        if stored:
            write_whole(stored, loader.bytecode, stored.parent)
    return None


def write_whole(file: Path, content: bytes, drafts: Path) -> None:
    """A part of it would fail every import. Python's own writer leaves one after a power cut, or on a full disk."""
    file.parent.mkdir(exist_ok=True)
    draft = drafts / ".bytecode-draft"  # always the same, so that the next run takes over what a killed one left
    try:
        with draft.open("wb") as opened:
            opened.write(content)
            opened.flush()
            os.fsync(opened.fileno())
        draft.replace(file)
    except OSError:
        if draft.exists():
            draft.unlink()
        raise


def main(prefix: Path, store: "Path | None" = None) -> None:
    warnings.simplefilter("ignore")
    for module in modules_in(prefix):
        try:
            compile_module(module, prefix, store)
        except OSError as error:
            if error.errno in _NO_ROOM:  # a later run may have more
                raise


if __name__ == "__main__":
    if not sys.flags.isolated:
        python = f"{sys.argv[1]}/bin/python"
        os.execl(python, python, "-I", "-S", *sys.argv)
    main(*map(Path, sys.argv[1:]))
