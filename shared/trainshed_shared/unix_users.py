"""The Unix users that a process of root's works for."""

import contextlib
import ctypes
import functools
import os
import platform
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from pydantic import BaseModel, ConfigDict, PositiveInt

NOBODY = 65534
UMASK = 0o022  # of a job that acts as its owner
PRIVATE_UMASK = 0o077
USER = "trainshed"  # a sandbox's name for a user who is nobody in particular
# setgroups, setresgid and setresuid. The C library's functions would change every thread of the process.
_SYSTEM_CALLS = {"x86_64": (116, 119, 117), "aarch64": (159, 149, 147)}


class UnixUser(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str = USER
    uid: PositiveInt = NOBODY
    gid: PositiveInt = NOBODY
    groups: tuple[PositiveInt, ...] = ()
    group_names: dict[int, str] = {}  # those that the node knows

    def account_files(self, logins: Mapping[str, str] | None = None) -> dict[str, str]:
        """By path, for a sandbox. `logins` are further names for this user, each with its shell and no password."""
        accounts = [(self.name, "x", "/bin/bash"), *((name, "", shell) for name, shell in (logins or {}).items())]
        lines = (f"{name}:{word}:{self.uid}:{self.gid}::/home/trainshed:{shell}\n" for name, word, shell in accounts)
        names = {self.gid: self.name} | {gid: f"group{gid}" for gid in self.groups if gid != self.gid}
        return {
            "/etc/passwd": "".join(lines),
            "/etc/group": "".join(f"{name}:x:{gid}:{self.name}\n" for gid, name in (names | self.group_names).items()),
        }


@functools.cache
def has_every_id() -> bool:
    """Whether root can become any user. In a container's user namespace it has only a few."""
    maps = [Path("/proc/self", name) for name in ("uid_map", "gid_map")]
    is_whole = all(not file.exists() or file.read_text().split() == ["0", "0", str(2**32 - 1)] for file in maps)
    return is_whole and platform.machine() in _SYSTEM_CALLS


def acting_as(user: UnixUser | None) -> contextlib.AbstractContextManager[None]:
    """Within the block, this thread has the user's rights and no others. None changes nothing."""
    return _with_ids(user.uid, user.gid, user.groups) if user else contextlib.nullcontext()


def acting_as_itself() -> contextlib.AbstractContextManager[None]:
    """Suspends `acting_as`."""
    return _with_ids(os.getuid(), os.getgid(), ()) if os.geteuid() != os.getuid() else contextlib.nullcontext()


@contextlib.contextmanager
def _with_ids(uid: int, gid: int, groups: Sequence[int]) -> Iterator[None]:
    before = os.geteuid(), os.getegid(), os.getgroups()
    try:
        _set_ids(uid, gid, groups)
        yield
    finally:
        _set_ids(*before)


def _set_ids(uid: int, gid: int, groups: Sequence[int]) -> None:
    """Only the effective ones, so that the thread can return, and the user cannot signal it."""
    setgroups, setresgid, setresuid = _SYSTEM_CALLS[platform.machine()]
    listed = (ctypes.c_uint * len(groups))(*groups)
    _call(setresuid, -1, 0, -1)
    _call(setgroups, len(listed), ctypes.addressof(listed))
    _call(setresgid, -1, gid, -1)
    _call(setresuid, -1, uid, -1)


def _call(*arguments: int) -> None:
    if _libc().syscall(*map(ctypes.c_long, arguments)):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@functools.cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)
