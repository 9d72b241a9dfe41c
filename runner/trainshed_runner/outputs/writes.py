"""Whether one write of one file has come to its end. The file's format says so where it can. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from trainshed_runner.outputs.formats import Verdict
from trainshed_runner.outputs.names import Kind
from trainshed_runner.outputs.series import Series, Version
from trainshed_runner.outputs.states import FileState

# How long a job must outlive the closing of a file, since a kill closes files too.
_OUTLIVED_SECONDS = 0.25
# The same for a file that is much smaller than before. A job may linger after the exception that cut it short.
_SHRUNK_SECONDS = 60
# A file that stays open this long is saved as far as it has come.
_KEPT_OPEN_SECONDS, _CHECKPOINT_KEPT_OPEN_SECONDS = 5, 600
_REOPENED_NS = 10**9  # a script may open a file anew for each part that it appends
_ONE_BUFFER = 4096  # a smaller file reaches the disk in one piece
_CHANGED_IN_PLACE = (".npy", ".h5", ".hdf5")


class Ending(NamedTuple):
    """How the job's processes ended."""

    succeeded: bool = False
    killed: bool = False
    handled_since: float | None = None  # when it got SIGTERM, if it then exited as a handler does
    at: float = 0  # or their last sign of life
    unwatched: bool = False  # nobody saw its last rounds


@dataclass(eq=False)
class Write:
    """Times that end in `_at` are the node's. `since` is on the detector's clock, which a suspension stops."""

    path: str
    state: FileState
    series: Series | None  # a loose file is in none
    earlier_sizes: Sequence[int]
    is_in_place: bool
    began_at: float
    written_at: float
    since: float  # when it was first seen open, or closed
    was_seen_open: bool = False
    keeps_its_size: bool = False  # it is filled at full size, which then tells nothing
    follows_opaque: bool = False  # it may then be only the first part, as one of two pickles is
    was_flushed_while_open: bool = False
    has_grown: bool = False
    is_complete: bool = False
    is_restored: bool = False

    @property
    def version(self) -> Version:
        return Version(self.path, self.state.stamp.size, self.began_at, self.written_at, self.is_restored)

    def is_continued_by(self, state: FileState) -> bool:
        old, new = self.state.stamp, state.stamp
        is_reopened = new.size > old.size and new.changed_ns - old.changed_ns < _REOPENED_NS
        has_grown = new.size >= old.size if self.state.is_open else is_reopened
        return not self.is_complete and old.inode == new.inode and has_grown

    def go_on(self, state: FileState, written_at: float, clock: float) -> None:
        old, new = self.state.stamp, state.stamp
        self.keeps_its_size |= 0 < old.size == new.size and old.modified_ns != new.modified_ns
        self.has_grown |= 0 < old.size < new.size
        self.was_flushed_while_open |= self.state.is_open and old.size > 0
        if not (self.state.is_open and state.is_open):
            self.since = clock
        self.state, self.written_at = state, written_at
        self.was_seen_open |= state.is_open

    def has_ended(self, clock: float) -> bool:
        patience = self._patience()
        return not self.state.is_open and patience is not None and clock - self.since >= patience

    def is_kept_open(self, clock: float) -> bool:
        state = self.state
        if not state.is_open or state.verdict == Verdict.FRAGMENT:
            return False
        has_shrunk = bool(self.earlier_sizes) and state.stamp.size < self.earlier_sizes[-1]
        if state.kind == Kind.LOOSE and state.verdict == Verdict.TEXT:
            return not has_shrunk or clock - self.since >= _SHRUNK_SECONDS
        was_closed = self.series is not None and any(not each.is_restored for each in self.series.versions)
        is_plain = self._is_used_while_open() and not has_shrunk and not was_closed
        return clock - self.since >= (_KEPT_OPEN_SECONDS if is_plain else _CHECKPOINT_KEPT_OPEN_SECONDS)

    def _is_used_while_open(self) -> bool:
        """As a transcript, a database or a mapped array is, and a checkpoint is not."""
        state = self.state
        if state.kind >= Kind.BEST:
            return self.keeps_its_size or self.path.endswith(_CHANGED_IN_PLACE)
        return state.kind <= Kind.OTHER or state.verdict != Verdict.BINARY or not self.has_grown

    def survives(self, ending: Ending) -> bool:
        """The job's end has closed the file, whether or not it was complete."""
        state, patience = self.state, self._patience()
        if state.verdict == Verdict.FRAGMENT:
            return not self.earlier_sizes and (ending.succeeded or (state.kind <= Kind.OTHER and not ending.killed))
        if self.is_complete or ending.succeeded or patience == 0:
            return True
        if ending.unwatched and patience is not None and self.was_outlived(ending, patience):
            return True
        is_cut_off = ending.killed and not self.is_a_handlers(ending)
        is_plain_text = state.kind <= Kind.OTHER and state.verdict == Verdict.TEXT
        if patience == _SHRUNK_SECONDS:
            return not is_cut_off and is_plain_text
        if not is_cut_off or self.earlier_sizes:
            return not is_cut_off
        if not state.stamp.size:
            return state.kind <= Kind.OTHER
        is_suspect = self.was_flushed_while_open or (self.was_seen_open and state.stamp.size > _ONE_BUFFER)
        return is_plain_text or not is_suspect

    def was_outlived(self, ending: Ending, seconds: float = 0) -> bool:
        """Judged by its time alone, so by more than a pause between two writes."""
        return ending.at - self.written_at >= max(seconds, _KEPT_OPEN_SECONDS)

    def is_a_handlers(self, ending: Ending) -> bool:
        return ending.handled_since is not None and self.began_at > ending.handled_since

    def _patience(self) -> float | None:
        """For how long it must have been closed, with the job alive. None is for ever."""
        state, sizes = self.state, self.earlier_sizes
        if state.verdict == Verdict.FRAGMENT:  # or a file that only looks like one
            return None if sizes or state.kind > Kind.OTHER else _SHRUNK_SECONDS
        if state.verdict == Verdict.COMPLETE and not (self.keeps_its_size or self.follows_opaque):
            return 0
        if not sizes or self.keeps_its_size:
            return _OUTLIVED_SECONDS
        size, last = state.stamp.size, sizes[-1]
        growth = last - sizes[-2] if len(sizes) > 1 else 0
        if size >= last + max(0, growth - 64):  # digits come and go
            return 0
        least = min(sizes) - 2 * (max(sizes) - min(sizes)) if len(sizes) > 1 else 0.9 * last
        is_short_text = last <= _ONE_BUFFER and state.verdict == Verdict.TEXT
        # Numbered files may be data, each with a size of its own.
        is_data = not self.is_in_place and state.kind < Kind.BEST and (len(sizes) < 2 or least < 0.9 * last)
        is_plausible = size >= least or is_short_text or is_data or state.kind == Kind.LOOSE
        return _OUTLIVED_SECONDS if size and is_plausible else _SHRUNK_SECONDS
