"""Keeps a long-lived process small, and its garbage collector quick."""

import contextlib
import ctypes
import gc

_ALLOCATIONS_BETWEEN_LOOKS = 10_000  # Python's 700 suits a program that does not handle files by the thousand


def settle() -> None:
    """Exempt what the imports made from garbage collection, since it lasts for good. Call it once they are done."""
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_LOOKS)


def give_back() -> None:
    """Return freed memory to the system after a thread has used much. The C library would keep it for that thread."""
    with contextlib.suppress(AttributeError):  # only glibc has the function
        ctypes.CDLL(None).malloc_trim(0)
