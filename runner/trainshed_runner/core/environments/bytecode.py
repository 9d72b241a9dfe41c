"""Compiles environments' modules, since no job can write bytecode there.

That takes longer than the installation, and a job imports only a part of them. So no job waits for it: until a module's
bytecode is there, Python compiles it in memory.
"""

import contextlib
import fcntl
import logging
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from trainshed_proto.launch import Launch
from trainshed_proto.limits import GIB
from trainshed_runner.core.cache import Cache
from trainshed_runner.core.environments.build_steps import StepFailedError, run_step
from trainshed_runner.core.host import Host
from trainshed_runner.core.side_work import side_folders
from trainshed_runner.core.staging import Staging
from trainshed_shared.sandbox import Bind

log = logging.getLogger(__name__)

_STORE = PurePosixPath("/opt/trainshed/build/bytecode")
_MARK = "compiled"
# The step runs the environment's own Python, which its build chose, and no job is charged for it.
_ALLOCATION, _MOST_SECONDS = {"cpu": 1, "memory": 2 * GIB}, 600


class _GivenUpError(Exception):
    pass


@dataclass(frozen=True)
class Compilation:
    launch: Launch  # of a job that uses the environment
    environment: Bind
    prefix: PurePosixPath
    store_key: str | None  # of the cache entry where its user's bytecode is kept, if the environment is private

    @property
    def entry(self) -> Path:
        return self.environment.source.parent

    @property
    def is_done(self) -> bool:
        return (self.entry / _MARK).exists()


class Compiler:
    """Takes one environment at a time, and gives way to jobs. What it leaves undone, the next job asks for again."""

    def __init__(self, folder: Path, host: Host, cache: Cache) -> None:
        self._folder, self._host, self._cache = folder / "bytecode", host, cache
        self._waiting: dict[Path, Compilation] = {}
        self._changed, self._is_closed = threading.Event(), False
        self._thread = threading.Thread(target=self._work, name="bytecode", daemon=True)
        self._thread.start()

    def add(self, compilation: Compilation) -> None:
        if not compilation.is_done:
            self._waiting[compilation.entry] = compilation
            self._changed.set()

    def close(self) -> None:
        """Ends what is under way, and returns once its processes are gone."""
        self._is_closed = True
        self._changed.set()
        self._thread.join()

    def _work(self) -> None:
        while not self._is_closed and self._changed.wait():
            self._changed.clear()
            for entry in list(self._waiting):
                try:
                    self._compile(self._waiting.pop(entry))
                except (_GivenUpError, StepFailedError, OSError) as error:  # imports are only slower
                    log.info("The modules of %s were not all compiled (%s).", entry.name, type(error).__name__)
                except Exception:
                    log.exception("Could not compile the modules of %s.", entry.name)

    def _compile(self, compilation: Compilation) -> None:
        launch, deadline = compilation.launch, time.monotonic() + _MOST_SECONDS
        launch = launch.model_copy(update={"allocation": launch.allocation.model_copy(update=_ALLOCATION)})

        def checkpoint() -> None:
            if self._is_closed or time.monotonic() > deadline or self._cache.lacking_bytes > 0:
                raise _GivenUpError

        if compilation.is_done:
            return
        checkpoint()
        with contextlib.ExitStack() as held:
            held.enter_context(self._claimed(compilation.entry.name, _give_up, checkpoint))  # unless it was evicted
            stores = []
            if compilation.store_key:
                store = held.enter_context(self._claimed(compilation.store_key, self._make_store, checkpoint)) / "store"
                stores = [Bind(store, _STORE if self._host.sandbox else PurePosixPath(store.absolute()))]
            folders = held.enter_context(side_folders(self._folder, launch, self._host))
            staging = Staging(folders, self._cache, held, log.info, log.info, checkpoint, gives_way=lambda: True)
            arguments = [compilation.prefix, *(each.target for each in stores)]
            binds = [replace(each, read_only=False) for each in (compilation.environment, *stores)]
            run_step(staging, "bytecode", arguments, binds, quiet=True, network=False)
            (compilation.entry / _MARK).touch()

    @contextlib.contextmanager
    def _claimed(self, key: str, fill: Callable[[Path], object], checkpoint: Callable[[], None]) -> Iterator[Path]:
        """Raises BlockingIOError if another process writes there, as local runs may."""
        with self._cache.lease(key, fill, checkpoint, grows=True) as entry, (entry / "compiling").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield entry

    def _make_store(self, entry: Path) -> None:
        (entry / "store").mkdir()
        if self._host.sandbox:
            self._host.sandbox.hand_over(entry / "store")


def _give_up(_: Path) -> None:
    raise _GivenUpError
