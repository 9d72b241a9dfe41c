"""Compiles an environment's modules beside the first job that uses it, since no job can write bytecode there.

That takes longer than the installation, and a job imports only a part of them. Until a module's bytecode is there,
Python compiles it in memory.
"""

import contextlib
import copy
import fcntl
import logging
import threading
from dataclasses import replace
from pathlib import Path, PurePosixPath

from trainshed_runner.core.environments.build_steps import run_step
from trainshed_runner.core.staging import Staging
from trainshed_shared.sandbox import Bind

log = logging.getLogger(__name__)

_STORE = PurePosixPath("/opt/trainshed/build/bytecode")


def compile_beside_job(staging: Staging, environment: Bind, prefix: PurePosixPath, store_key: str | None) -> None:
    """A job that ends first waits for it, unless it is stopped. What is then left undone, the next job does."""
    entry, has_ended = environment.source.parent, threading.Event()
    if (entry / "compiled").exists():
        return
    folders = copy.copy(staging.replica_folders)
    folders.setup = folders.setup.model_copy(update={"cgroup": folders.setup.bytecode_cgroup})
    beside = replace(staging, replica_folders=folders, gives_way=lambda: not has_ended.is_set())

    def compile_once() -> None:
        try:
            with (entry / "compiling").open("a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _compile(beside, environment, prefix, store_key)
                (entry / "compiled").touch()
        except BlockingIOError:  # another job is at it
            pass
        except Exception as error:  # imports are only slower
            log.info("The modules of %s were not all compiled (%s).", entry.name, type(error).__name__)

    (thread := threading.Thread(target=compile_once, name="bytecode", daemon=True)).start()
    staging.held.callback(thread.join)
    staging.held.callback(has_ended.set)


def _compile(staging: Staging, environment: Bind, prefix: PurePosixPath, store_key: str | None) -> None:
    sandbox = staging.replica_folders.host.sandbox

    def make_store(entry: Path) -> None:
        (entry / "store").mkdir()
        if sandbox:
            sandbox.hand_over(entry / "store")

    with contextlib.ExitStack() as stack:
        stack.enter_context(staging.cache.changing(environment.source.parent.name, lambda _: None, staging.checkpoint))
        stores = []
        if store_key:
            store = stack.enter_context(staging.cache.changing(store_key, make_store, staging.checkpoint)) / "store"
            stores.append(Bind(store, _STORE if sandbox else PurePosixPath(store.absolute()), read_only=False))
        arguments, binds = [prefix, *(each.target for each in stores)], [replace(environment, read_only=False), *stores]
        run_step(staging, "bytecode", arguments, binds, quiet=True, network=False)
