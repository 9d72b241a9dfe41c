"""Loads a service's code quickly."""

import contextlib
import gc
import os
from collections.abc import Iterator
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from trainshed_shared import memory

if TYPE_CHECKING:
    from fastapi import FastAPI


@contextlib.contextmanager
def without_collecting() -> Iterator[None]:
    """What imports make lasts for good, and looking through it for garbage takes a third of a start."""
    gc.disable()
    try:
        yield
    finally:
        memory.settle()
        gc.enable()


def load_common_code() -> None:
    """For a process whose forks become the services."""
    os.environ.pop("PROMETHEUS_MULTIPROC_DIR", None)  # the shell's is not for them, and is read on import
    with without_collecting():
        for name in ("outbox", "vault", "web.listener", "web.peer", "artifacts.routes"):
            resolve_name(f"trainshed_shared.{name}")


def load_app(service: str) -> "FastAPI":
    with without_collecting():
        app: FastAPI = resolve_name(f"trainshed_{service}.app:create_app")()
    return app
