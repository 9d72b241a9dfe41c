"""Starts a process. `python -m MODULE` runs in a fork of this one, which has done the slow imports already.

A stack's processes then start in half the time, and share those modules' memory.
"""

import atexit
import gc
import os
import runpy
import signal
import subprocess
import sys
import tempfile
import traceback
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NoReturn

import psutil

from trainshed_shared.processes import reset_signals, show_as, signal_when_parent_dies

_PYTHON = [sys.executable, "-P", "-m"]
_SAFE_PATH = sys.path if sys.flags.safe_path else sys.path[1:]  # or a file in the current folder could hide a module


def python(module: str, *arguments: str) -> list[str]:
    return [*_PYTHON, module, *arguments]


def spawn(
    argv: Sequence[str],
    variables: Mapping[str, str],
    output: IO[Any],
    *,
    folder: Path | None = None,
    parent_death_signal: signal.Signals | None,
    may_fork: bool = True,
) -> subprocess.Popen[bytes]:
    """Starts any program, in a session of its own, so that Ctrl-C reaches us alone."""
    is_fork = may_fork and argv[: len(_PYTHON)] == _PYTHON and _is_safe_to_fork()

    def before_exec() -> None:
        if parent_death_signal:
            signal_when_parent_dies(parent_death_signal)
        if is_fork:
            _run_in_place(argv, variables)

    return subprocess.Popen(
        argv,
        env=variables,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        start_new_session=True,
        preexec_fn=before_exec,
    )


def _is_safe_to_fork() -> bool:
    """A fork would wait in vain for other threads, also native ones. And Ray keeps the variables that it first saw."""
    return psutil.Process().num_threads() == 1 and "ray" not in sys.modules


def _run_in_place(argv: Sequence[str], variables: Mapping[str, str]) -> NoReturn:
    """What `exec` would do, but for keeping the modules."""
    status = 1
    try:
        gc.freeze()  # or collecting one of the parent's files would close whatever has its number by then
        gc.enable()
        _reset_process(variables)
        show_as(argv, variables)
        module, *arguments = argv[len(_PYTHON) :]
        sys.argv, sys.path[:] = [module, *arguments], _SAFE_PATH
        status = _run(module)
        atexit._run_exitfuncs()
    finally:
        os._exit(status)


def _reset_process(variables: Mapping[str, str]) -> None:
    reset_signals()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_IGN)
    highest = max(int(each.name) for each in Path("/proc/self/fd").iterdir())
    os.closerange(3, highest + 1)  # which also lets `Popen` return
    sys.stdout, sys.stderr = (os.fdopen(each, "w", 1, errors="backslashreplace", closefd=False) for each in (1, 2))
    os.environ.clear()
    os.environ.update(variables)
    tempfile.tempdir = None
    weakref.finalize._registry.clear()  # type: ignore[attr-defined]  # or our exit deletes the parent's temporary folders


def _run(module: str) -> int:
    try:
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    except SystemExit as ending:
        if isinstance(ending.code, int | None):
            return ending.code or 0
        print(ending.code, file=sys.stderr)
        return 1
    except BaseException:
        traceback.print_exc()
        return 1
    return 0
