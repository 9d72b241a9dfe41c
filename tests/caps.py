"""Caps on memory and CPU time that only a fault reaches. Neither depends on how busy the machine is."""

import contextlib
import math
import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor

import psutil

from trainshed_proto.limits import MIB


@contextlib.contextmanager
def capped(process, *, mebibytes, cpu_seconds):
    """The process may use this much more. Past it, an allocation fails or the process is killed."""
    caps = {
        resource.RLIMIT_DATA: process.memory_info().data + mebibytes * MIB,
        resource.RLIMIT_CPU: math.ceil(sum(process.cpu_times()[:2])) + cpu_seconds,
        resource.RLIMIT_CORE: 0,
    }
    before = {kind: process.rlimit(kind) for kind in caps}
    for kind, cap in caps.items():
        process.rlimit(kind, (cap, before[kind][1]))
    try:
        yield
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            for kind, limits in before.items():
                process.rlimit(kind, limits)


def run_capped(function, *, mebibytes=200, cpu_seconds=5):
    """The result of a module's function, from a process of its own. BrokenProcessPool means that its time ran out."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_call, function, mebibytes, cpu_seconds).result()


def _call(function, mebibytes, cpu_seconds):
    with capped(psutil.Process(), mebibytes=mebibytes, cpu_seconds=cpu_seconds):
        return function()
