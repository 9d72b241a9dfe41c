"""The kernel's read leases. While a file has one, whoever opens it for writing waits, for 45 seconds at most."""

import contextlib
import fcntl
import os
import signal
import time


class ReadLease:
    def __init__(self, descriptor: int) -> None:
        """Raises OSError if the file is open for writing, or its system has no leases."""
        _take(descriptor)
        self.descriptor, self.taken_at = os.dup(descriptor), time.monotonic()

    @property
    def has_a_writer(self) -> bool:
        return fcntl.fcntl(self.descriptor, fcntl.F_GETLEASE) != fcntl.F_RDLCK

    def let_writers_in(self) -> None:
        with contextlib.suppress(OSError):  # it has lapsed
            fcntl.fcntl(self.descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)

    def close(self) -> None:
        self.let_writers_in()  # a reader's duplicate of the descriptor would keep them out
        os.close(self.descriptor)


def is_open_for_writing(descriptor: int) -> bool:
    """The kernel grants a read lease only if no process has the file open, or mapped, for writing."""
    try:
        _take(descriptor)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except BlockingIOError:
        return True
    except (OSError, AttributeError):  # a system without leases, where only a file's format and size can tell
        pass
    return False


def _take(descriptor: int) -> None:
    fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)  # a broken lease would else send SIGIO, which kills
    fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
