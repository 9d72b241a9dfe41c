"""Makes the standard library's file functions take addresses. With any other path they behave as before."""

import builtins
import functools
import glob
import io
import os
import shutil
from typing import Any, Callable, Sequence, Tuple

from ._addresses import is_address, to_new_path, to_path

Function = Callable[..., Any]


def redirect_os(walk: Function, find: Function) -> None:
    """Let the functions of `os` take addresses. `os.path.exists`, `isdir` and `getsize` follow, through `os.stat`."""
    if hasattr(os.listdir, "__wrapped__"):
        return
    changed = functools.partial(to_path, writing=True)
    conversions: Sequence[Tuple[Any, str, Sequence[Function]]] = [
        (os, "listdir scandir stat lstat access", [to_path]),
        (os, "remove unlink rmdir chmod", [changed]),
        (os, "rename replace", [changed, to_new_path]),
        (shutil, "copyfile copy copy2 copytree", [to_path, to_new_path]),
        (shutil, "move", [changed, to_new_path]),
        (shutil, "rmtree", [changed]),
    ]
    for module, names, converters in conversions:
        for name in names.split():
            setattr(module, name, _converting(getattr(module, name), converters))
    _divert(os, "walk", walk)
    _divert(glob, "glob", find)
    for name in ("mkdir", "makedirs"):
        _divert(os, name, lambda url, *_, **__: os.makedirs(changed(url), exist_ok=True))
    for module in (builtins, io):
        _divert(module, "open", _open)


class _Replacement:
    """Not a function, which would become a method in the classes that keep `os.stat` and the like, as pathlib does."""

    def __init__(self, original: Function, call: Function) -> None:
        functools.update_wrapper(self, original)
        self._call = call

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self._call(*arguments, **options)


def _converting(original: Function, converters: Sequence[Function]) -> Function:
    def call(*arguments: Any, **options: Any) -> Any:
        paths = [convert(each) if is_address(each) else each for convert, each in zip(converters, arguments)]
        return original(*paths, *arguments[len(paths) :], **options)

    return _Replacement(original, call)


def _divert(module: Any, name: str, for_addresses: Function) -> None:
    original = getattr(module, name)

    def call(*arguments: Any, **options: Any) -> Any:
        return (for_addresses if arguments and is_address(arguments[0]) else original)(*arguments, **options)

    setattr(module, name, _Replacement(original, call))


def _open(url: Any, mode: str = "r", *arguments: Any, **options: Any) -> Any:
    return open(to_new_path(url) if set(mode) & set("wax+") else to_path(url), mode, *arguments, **options)
