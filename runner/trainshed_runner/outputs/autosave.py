"""The threads that look at a running job's folders and save them. Each folder has its own, so neither waits."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator

from trainshed_proto.errors import UnavailableError
from trainshed_runner.core.pace import Pace
from trainshed_runner.outputs.snapshots import Snapshots
from trainshed_runner.outputs.watched import WatchedFolder
from trainshed_shared.memory import give_back

log = logging.getLogger(__name__)

_BUSY_LOOK_SECONDS, _IDLE_LOOK_SECONDS, _BUSY_FOR_SECONDS = 0.1, 0.25, 10
# Looking takes one part in 20 of a core, or up to one in 4 where a checkpoint would else wait too long for its copy.
_LOOK_COST, _HURRIED_LOOK_COST, _LONGEST_LOOK_SECONDS = 20, 4, 2
_SAVE_COST = 3
# The least time between saves: of checkpoints, of other complete files, and of logs and samples.
_CHECKPOINT_SECONDS, _FILES_SECONDS, _LOGS_SECONDS = 0.5, 5, 25
# How long a save spends on other files than the checkpoint's. What is left follows in the next.
_BESIDE_A_CHECKPOINT_SECONDS, _WITHOUT_A_CHECKPOINT_SECONDS = 1, 10


class Autosave:
    def __init__(
        self,
        snapshots: Snapshots,
        pace: Pace,
        *,
        frozen: Callable[[], bool],
        on_look: Callable[[], None],
        after_save: Callable[[], None],
    ) -> None:
        self._snapshots, self._pace = snapshots, pace
        self._frozen, self._on_look, self._after_save = frozen, on_look, after_save
        self._ended, self._wake = threading.Event(), threading.Event()
        self._order: str | None = None
        self._obeyed: str | None = None
        self._saved_at = -float("inf")
        self._due_after: float | None = None  # the seconds after the last save, if anything has changed since
        self._saving = threading.Thread(target=self._save, daemon=True)
        self._starting = threading.Lock()
        self._looking = [threading.Thread(target=self._look, args=(each,), daemon=True) for each in snapshots.folders]
        for thread in self._looking:
            thread.start()

    def save_now(self, order: str) -> None:
        self._order = order
        self._call_saver()

    def end(self) -> None:
        self._ended.set()
        self._wake.set()

    def join(self) -> None:
        for thread in self._looking:
            thread.join()
        with self._starting:
            if self._saving.ident:
                self._saving.join()

    def _look(self, folder: WatchedFolder) -> None:
        pause, changed_at = self._pace.pause(_BUSY_LOOK_SECONDS), time.monotonic()
        while not self._ended.wait(pause):
            if self._frozen():  # halfway through a checkpoint, it would look as if it had finished
                continue
            self._on_look()
            with _logged("look at", folder.source.folder):
                has_changed, has_committed = self._snapshots.look(folder)
                if has_changed or has_committed:
                    changed_at = time.monotonic()
                    self._ask_for_save(_FILES_SECONDS if has_committed else _LOGS_SECONDS)
            # Whoever writes files is looked at often, however crowded the node.
            pause = _BUSY_LOOK_SECONDS if time.monotonic() - changed_at < _BUSY_FOR_SECONDS else _IDLE_LOOK_SECONDS
            pause = pause if folder.source.files else self._pace.pause(pause)
            cost = folder.source.look_seconds
            pause = max(pause, min(_LOOK_COST * cost, _LONGEST_LOOK_SECONDS), _HURRIED_LOOK_COST * cost)

    def _ask_for_save(self, seconds: float) -> None:
        self._due_after = min(seconds, self._due_after or seconds)
        self._call_saver()

    def _call_saver(self) -> None:
        """Most short jobs never need its thread."""
        if not self._saving.ident and not self._ended.is_set():
            with self._starting:
                if not self._saving.ident and not self._ended.is_set():
                    self._saving.start()
        self._wake.set()

    def _save(self) -> None:
        while not self._ended.is_set():
            self._wake.clear()
            if (wait := self._until_due()) is None or wait > 0:
                self._wake.wait(wait)
                continue
            self._due_after, is_done, began = None, False, time.thread_time()
            with _logged("save", self._snapshots.folders[0].source.folder):
                is_done = self._save_once()
                self._after_save()
            # With very many files, the manifest alone takes long.
            self._saved_at = time.monotonic() + min(_SAVE_COST * (time.thread_time() - began), _FILES_SECONDS)
            if not is_done or self._snapshots.has_open_files:
                self._ask_for_save(_LOGS_SECONDS if is_done else _CHECKPOINT_SECONDS)
            give_back()

    def _until_due(self) -> float | None:
        if self._order != self._obeyed:
            return 0
        seconds = _CHECKPOINT_SECONDS if self._snapshots.has_unsaved_checkpoint else self._due_after
        return None if seconds is None else self._saved_at + seconds - time.monotonic()

    def _save_once(self) -> bool:
        snapshots, order = self._snapshots, self._order
        if order and order != self._obeyed:
            is_done, self._obeyed = snapshots.save_on_order(order, self._time_for(_WITHOUT_A_CHECKPOINT_SECONDS)), order
            return is_done
        if snapshots.has_unsaved_checkpoint:
            return snapshots.save_checkpoint(self._time_for(_BESIDE_A_CHECKPOINT_SECONDS))
        return snapshots.save(self._time_for(_WITHOUT_A_CHECKPOINT_SECONDS))

    def _time_for(self, seconds: float) -> Callable[[], bool]:
        """Counted from the first question. A checkpoint or an order that comes meanwhile cuts it short."""
        order, began = self._order, None

        def has_time() -> bool:
            nonlocal began
            began = began or time.monotonic()
            is_hurried = self._snapshots.has_unsaved_checkpoint or self._order != order
            limit = _BESIDE_A_CHECKPOINT_SECONDS if is_hurried else seconds
            return time.monotonic() - began < limit and not self._ended.is_set()

        return has_time


@contextlib.contextmanager
def _logged(action: str, folder: object) -> Iterator[None]:
    """The thread lives on, as the job's checkpoints depend on it."""
    try:
        yield
    except (UnavailableError, OSError) as error:
        log.warning("Could not %s %s, and will try again: %s", action, folder, error)
    except Exception:
        log.exception("Could not %s %s.", action, folder)
