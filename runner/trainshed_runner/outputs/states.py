"""The state of each file in a folder that a job writes to."""

import fcntl
import os
import signal
import stat
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from trainshed_runner.outputs.formats import Verdict, judge
from trainshed_runner.outputs.names import Kind, kind_of
from trainshed_runner.outputs.walk import Listed, opened

CLOCK_TICK_SECONDS = 0.01  # two writes within one tick can have the same stamp
_SET_BACK_NS = 2 * 10**9


class Stamp(NamedTuple):
    inode: int
    size: int
    modified_ns: int
    changed_ns: int  # which no program can set back

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        return cls(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    def is_same_write(self, later: "Stamp") -> bool:
        """Whether a later stamp differs only by a `chmod` or a hard link, or by the times that `cp -p` sets last."""
        is_set_back = later.modified_ns < self.modified_ns and later.changed_ns - self.changed_ns < _SET_BACK_NS
        return self[:2] == later[:2] and (later.modified_ns == self.modified_ns or is_set_back)


class FileState(NamedTuple):
    stamp: Stamp
    kind: Kind
    verdict: Verdict = Verdict.BINARY
    is_open: bool = False  # for writing, or mapped so. Its stamp may then stay the same while its contents change
    type: Literal["file", "link", "folder"] = "file"
    executable: bool = False
    target: str | None = None
    disk_path: str | None = None  # if that is not its path


Files = Mapping[str, FileState]


def state_of(item: Listed, aliases: Sequence[str]) -> FileState:
    """Raises OSError or ValueError for what cannot be saved."""
    stamp, kind = Stamp.of(item.status), kind_of(item.path)
    if stat.S_ISDIR(item.status.st_mode):
        return FileState(stamp, Kind.LOG, type="folder")
    if stat.S_ISLNK(item.status.st_mode):
        target = item.link_target(aliases)
        return FileState(stamp, min(kind, Kind.OTHER), Verdict.COMPLETE, type="link", target=target)
    with opened(item.parent, item.name) as descriptor:
        is_open = is_open_for_writing(descriptor)
        verdict = Verdict.TEXT if kind == Kind.LOG else judge(descriptor, item.path)
        is_open |= Stamp.of(os.fstat(descriptor)) != stamp
    disk_path = None if item.disk_path == item.path else item.disk_path
    return FileState(stamp, kind, verdict, is_open, "file", bool(item.status.st_mode & stat.S_IXUSR), None, disk_path)


def is_open_for_writing(descriptor: int) -> bool:
    """The kernel grants a read lease only if no process has the file open, or mapped, for writing."""
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)  # a broken lease would else send SIGIO, which kills
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except BlockingIOError:
        return True
    except (OSError, AttributeError):  # a system without leases, where only a file's format and size can tell
        pass
    return False
