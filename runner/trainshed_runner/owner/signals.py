"""Sends signals to a replica's processes: to stop them, and to freeze and thaw them."""

import contextlib
import signal

import psutil

from trainshed_shared.processes import children_of, descendants_of, send_signal

_SHELLS = frozenset({"bash", "sh", "dash", "zsh"})
_PLUMBING = frozenset({"bwrap", "tee"})  # these must outlast the programs that they serve
_STILL = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP, psutil.STATUS_ZOMBIE)


class Stopper:
    """Sends SIGTERM to the shells and the programs that they started, once each.

    A program's own children are left to it: a data loader's workers must live while it saves a checkpoint.
    If it exits without them, they are next.
    """

    def __init__(self, root: psutil.Process, *, signal_root: bool) -> None:
        self._root = root
        self._signalled: set[psutil.Process] = set()
        self._present: set[psutil.Process] = set()
        if signal_root:
            send_signal([root], signal.SIGTERM)

    def sweep(self) -> None:
        if not self._signalled:  # what starts after the first signal is the job's own clean-up
            self._present = set(descendants_of(self._root))
        candidates = children_of(self._root)
        for process in candidates:  # grows as it goes
            with contextlib.suppress(psutil.Error):
                name = process.name()
                # By its program too, since a script that is run directly takes the script's name.
                if name in _PLUMBING or name in _SHELLS or process.exe().rpartition("/")[2] in _SHELLS:
                    candidates.extend(children_of(process))
                if name not in _PLUMBING and process in self._present - self._signalled:
                    self._signalled.add(process)
                    process.terminate()


def is_still(process: psutil.Process) -> bool:
    try:
        return process.status() in _STILL
    except psutil.Error:
        return True


class Freezer:
    """Holds the processes still, and lets them go on where they were."""

    def __init__(self, root: psutil.Process) -> None:
        """The root itself stays awake: it is what ends the rest if its owner dies."""
        self._root = root
        self._stopped: dict[psutil.Process, None] = {}  # parents first; not those that had been stopped by others
        self._frozen_at: float | None = None
        self._seconds = 0.0

    def freeze(self, now: float) -> None:
        """Call it again and again, to catch a process that was being born or has been woken."""
        self._frozen_at = now if self._frozen_at is None else self._frozen_at
        for process in descendants_of(self._root):
            with contextlib.suppress(psutil.Error):
                if not is_still(process):
                    process.send_signal(signal.SIGSTOP)
                    self._stopped[process] = None

    def thaw(self, now: float) -> None:
        if self._frozen_at is not None:
            send_signal(reversed(self._stopped), signal.SIGCONT)  # children first, so that no parent sees one stopped
            self._seconds += now - self._frozen_at
            self._stopped, self._frozen_at = {}, None

    def waking_time(self, now: float) -> float:
        """A clock that stands still while the processes do."""
        return (now if self._frozen_at is None else self._frozen_at) - self._seconds
