"""The checkpoint detector: it tells, from outside, which versions of a folder's files belong together. Pure.

A script saves in rounds. A round is committed once it has completed a write of each file that the last one had.
Until then the versions before it stand. Files that are not in step, like a heartbeat, have rounds of their own.
"""

from collections.abc import Container, Iterable, Mapping

from trainshed_runner.outputs import first_round
from trainshed_runner.outputs.formats import Verdict
from trainshed_runner.outputs.names import Kind, step_folder
from trainshed_runner.outputs.overwrites import Overwrites, Released
from trainshed_runner.outputs.rounds import Commit, Round
from trainshed_runner.outputs.series import History, Series, Version
from trainshed_runner.outputs.states import Files, FileState
from trainshed_runner.outputs.writes import Ending, Write

_DELETED_SECONDS = 60  # a script may delete its last checkpoint before it writes the next
_LONGEST_TICK_SECONDS = 2.5
_FOLLOWED_AT_ONCE = 1000  # what came before so many other files is not a checkpoint that is under way


class Detector:
    def __init__(self, restored: Files, now: float, *, shared: bool = False) -> None:
        """With `shared`, other replicas wrote some of the restored files, and this one need not write those."""
        self.committed: dict[str, FileState] = {}
        self.overwrites, self._history = Overwrites(), History()
        self._pending: dict[str, Write] = {}  # by path, the last write that is not committed
        self._rounds: dict[Series, Round] = {}  # those under way, by each member
        self._first: dict[Series, Write] = {}
        self._kept_open: set[str] = set()
        self._deleted: dict[str, tuple[Series, float]] = {}
        self._latest: dict[Series, str] = {}  # the path of its committed version
        self._series_at: dict[str, Series] = {}  # and the reverse
        self._commits: list[Commit] = []
        self._changed: Container[str] = ()
        self._of_two_rounds: Container[str] = ()  # the paths that the job's end may have left so
        self._clock, self._looked_at, self._blind_for = 0.0, now, 0.0
        self._is_shared = shared
        self._replay(restored, shared)

    @property
    def pending(self) -> Iterable[Write]:
        return self._pending.values()

    @property
    def uncommitted_first_weights(self) -> list[str]:
        """Complete files that, after `finish`, are left out because their checkpoint may not be."""
        return [write.path for write in self._first.values() if write.is_complete and write.state.kind >= Kind.BEST]

    @property
    def keeps_files_open(self) -> bool:
        return bool(self._kept_open)

    def observe(
        self, changes: Mapping[str, FileState | None], now: float, *, after_a_lull: bool = False
    ) -> list[Commit]:
        """`changes` are those since the last call, with None for a file that is gone. `now` is when the look began."""
        self._note(changes, now, after_a_lull)
        for write in list(self._pending.values()):
            self._settle(write)
        for each in self._open_rounds():
            if each.is_at_rest and first_round.quiet_for(each.writes.values(), self._clock) >= each.patience:
                self._close(each)
        if first_round.is_due(self._first.values(), self._clock, has_peers=self._is_shared):
            self._commit_first([write for write in self._first.values() if write.is_complete])
        for path, (series, since) in list(self._deleted.items()):
            if self._clock - since >= _DELETED_SECONDS and series not in self._rounds:
                self._delete(path)
        return self._take_commits()

    def finish(self, changes: Mapping[str, FileState | None], now: float, ending: Ending) -> list[Commit]:
        """The last call, once the processes are gone. Writes that stay incomplete are fragments."""
        self._note(changes, now, ending.unwatched)
        is_orderly = ending.succeeded or (ending.handled_since is not None and not ending.killed)
        self._of_two_rounds = set(self.overwrites.doubted if self.overwrites.are_quick and not is_orderly else ())
        self._note_held(is_one_round=is_orderly)
        for write in list(self._pending.values()):
            if not write.is_complete and write.survives(ending):
                self._complete(write)
        has_saved = self._has_saved_since_sigterm(ending)
        for each in self._open_rounds():
            is_a_handlers = all(write.is_a_handlers(ending) for write in each.writes.values())
            if each.is_at_rest and (ending.succeeded or has_saved or is_a_handlers or not each.awaited):
                self._close(each)
        if has_saved:  # rounds that came faster than the looks leave writes in none
            first = set(self._first.values())
            self._commit([write for write in self._pending.values() if write.is_complete and write not in first])
        self._commit_first(self._first_writes_that_count(ending))
        if ending.succeeded:
            for path in list(self._deleted):
                self._delete(path)
        return self._take_commits()

    def commit_all(self) -> list[Commit]:
        """The script has said that its files are complete as they are."""
        self._note_held(is_one_round=True)
        for write in list(self._pending.values()):
            if write.is_complete or write.state.verdict == Verdict.FRAGMENT:
                continue
            if write.state.is_open:
                self._keep_open(write)
            else:
                self._complete(write)
        for each in self._open_rounds():
            if each.is_at_rest:
                self._close(each)
        self._commit_first([write for write in self._first.values() if write.is_complete])
        self._commit([write for write in self._pending.values() if write.is_complete])
        for path in list(self._deleted):
            self._delete(path)
        return self._take_commits()

    def _replay(self, restored: Files, shared: bool) -> None:
        """Their times tell how they were written."""
        in_order = sorted(restored.items(), key=lambda item: item[1].stamp.modified_ns)
        for place, (path, state) in enumerate(in_order):
            if state.kind > (Kind.ARRAYS if place < len(in_order) - _FOLLOWED_AT_ONCE else Kind.LOOSE):
                series = self._history.series_of(path, state.kind, at := state.stamp.modified_ns / 1e9)
                write = Write(path, state, series, (), False, at, at, 0, is_complete=True, is_restored=True)
                if not shared:
                    self._make_way(series, path, at)
                    self._place(write, series)
                self._history.record(series, write.version)
                self._note_latest(series, path)
                if (its_round := self._rounds.get(series)) and its_round.members <= its_round.writes.keys():
                    self._close(its_round)
        self.committed, self._rounds, self._first, self._commits = dict(restored), {}, {}, []

    def _note(self, changes: Mapping[str, FileState | None], now: float, after_a_lull: bool) -> None:
        blind_for, self._looked_at = now - self._looked_at, now
        self._clock += min(max(0, blind_for), _LONGEST_TICK_SECONDS)
        self._note_all(
            Released(changes, blind_for) if after_a_lull else self.overwrites.filter(changes, now, blind_for)
        )

    def _note_held(self, *, is_one_round: bool) -> None:
        if self.overwrites.held:
            self._note_all(self.overwrites.release({}, is_one_round=is_one_round))

    def _note_all(self, released: Released) -> None:
        changes, self._blind_for, one_round = released
        self._changed = changes
        self._begin_anew({path: state for path, state in changes.items() if state and path in one_round})
        written = [(path, state) for path, state in changes.items() if state]
        for place, (path, state) in enumerate(sorted(written, key=lambda item: item[1].stamp.changed_ns)):
            if place < len(written) - _FOLLOWED_AT_ONCE and self._is_new_data(path, state):
                self.committed[path] = state
            else:
                self._note_write(path, state)
        for path in [path for path, state in changes.items() if not state]:
            self._note_deletion(path)
        self._changed = ()

    def _begin_anew(self, files: Files) -> None:
        """They are one round. What was seen of them before may belong to any."""
        at = self._looked_at - self._blind_for
        by_path = {path: self._history.series_of(path, state.kind, at) for path, state in files.items()}
        rounds = filter(None, map(self._rounds.get, by_path.values()))
        if any(
            write.path not in files and write.state.kind >= Kind.ARRAYS
            for each in rounds
            for write in each.writes.values()
        ):
            return  # only the rest of a round, whose first files show that none was missed
        for path, series in by_path.items():
            if its_round := self._rounds.get(series):
                self._abandon(its_round)
            self._first.pop(series, None)
            series.companions = series.companions or frozenset(by_path.values())
            self._pending.pop(path, None)
            if not series.versions:
                self._history.record(series, Version(path, files[path].stamp.size, at, at))
            if not series.round_starts:
                series.round_starts.append(at)

    def _is_new_data(self, path: str, state: FileState) -> bool:
        is_known = path in self.committed or path in self._pending
        return state.kind < Kind.BEST and not (is_known or state.is_open or state.verdict == Verdict.FRAGMENT)

    def _note_write(self, path: str, state: FileState) -> None:
        at, write, stood = state.stamp.changed_ns / 1e9, self._pending.get(path), self.committed.get(path)
        known = write.state if write else stood
        was_deleted = self._deleted.pop(path, None)
        if state.kind == Kind.LOG or (path in self._kept_open and stood and _has_grown(stood, state)):
            self.committed[path] = state
            self._kept_open -= set() if state.is_open else {path}
        elif known and not (was_deleted or known.is_open or state.is_open) and known.stamp.is_same_write(state.stamp):
            if write:
                write.state = state
            else:
                self.committed[path] = state
        elif write and write.is_continued_by(state) and not self._is_next_write(write):
            write.go_on(state, at, self._clock)
        else:
            if stood and path in self._kept_open:  # from here on, what was stored of it stands
                self._kept_open.remove(path)
                self.committed[path] = stood._replace(is_open=False)
            # A look can find it opened anew, or emptied, before the kernel has changed its times.
            is_just_opened = known is not None and known.stamp.changed_ns == state.stamp.changed_ns
            self._begin_write(path, state, self._looked_at if is_just_opened else at)

    def _begin_write(self, path: str, state: FileState, at: float) -> None:
        series = self._history.series_of(path, state.kind, at) if state.kind > Kind.LOOSE else None
        if series and series in self._first:
            # The script has gone on, and the round that now begins is modelled on these.
            for first in [each for each in self._first.values() if not (each.is_complete or each.state.is_open)]:
                if first.survives(Ending()):
                    self._complete(first)
        if series:
            self._make_way(series, path, at)
        stood = self.committed.get(path)
        sizes = [each.size for each in series.versions] if series else []
        sizes = sizes or ([stood.stamp.size] if stood else [])
        write = Write(path, state, series, sizes, bool(stood), at, at, self._clock, was_seen_open=state.is_open)
        write.follows_opaque = stood is not None and stood.verdict == Verdict.BINARY and stood.stamp.inode != 0
        self._pending[path] = write
        if series:
            self._place(write, series)

    def _make_way(self, series: Series, path: str, at: float) -> None:
        """The series is written again, so whatever round it was in is over."""
        its_round = self._rounds.get(series)
        earlier = self._first.get(series) or (its_round.writes.get(series) if its_round else None)
        if earlier and not earlier.is_complete and not earlier.state.is_open:
            if earlier.survives(Ending()):
                self._complete(earlier)
            else:  # it stays in doubt, but the next version of that size will not
                self._history.record(series, earlier.version)
        if series in self._first:
            done = [write for write in self._first.values() if write.is_complete]
            is_weightiest = series.kind >= max((write.state.kind for write in done), default=Kind.LOG)
            folder = step_folder(self._first[series].path)
            own = (write for write in done if write is earlier or (folder and step_folder(write.path) == folder))
            self._commit_first(done if is_weightiest else list(own))
            self._first.pop(series, None)
        elif its_round and (earlier or its_round.leader is series) and self._may_have_missed_a_round(series, path):
            self._abandon(its_round)
        elif its_round and not earlier:
            if its_round.is_at_rest and its_round.went_without(series, at):
                self._close(its_round)
        elif its_round and earlier:
            if earlier.path == path and at - earlier.written_at < series.cycle / 4 and len(series.round_starts) > 1:
                return  # it is written twice for one checkpoint
            if series.kind < its_round.kind and not its_round.members <= its_round.writes.keys():
                self._expel(series, its_round)
            elif its_round.is_at_rest:
                self._close(its_round)
            else:
                self._abandon(its_round)

    def _may_have_missed_a_round(self, series: Series, path: str) -> bool:
        """Looks that are far apart may see one round's file beside the next round's."""
        others = self._rounds[series].members - {series}
        if self._blind_for < series.cycle / 2 or path not in self.committed:
            return False
        written = self._rounds[series].writes
        return any(other in written or (series in written and other.last.path in self._changed) for other in others)

    def _is_next_write(self, write: Write) -> bool:
        """Whether a leader that is still open has been closed and opened again in between."""
        its_round = self._rounds.get(write.series) if write.series else None
        if not its_round or its_round.leader is not write.series or len(its_round.writes) == 1:
            return False
        return self._may_have_missed_a_round(its_round.leader, write.path)

    def _place(self, write: Write, series: Series) -> None:
        if not series.round_starts:
            self._first[series] = write
            if write.is_restored:
                series.round_starts.append(write.written_at)
            return
        if not (its_round := self._rounds.get(series)):
            before = None if series.last.is_restored else series.round_starts[-1]
            its_round = Round(series.leader or series, before)
            if before is not None and self._blind_for >= min([write.began_at - before, *series.cycles]) / 2:
                its_round.unseen_since = self._looked_at - self._blind_for
        if series.kind > its_round.kind or series not in its_round.companions:
            is_weightiest = series.kind > its_round.kind
            in_step = self._history.in_step_with(series, write.began_at) if is_weightiest else set()
            its_round.companions |= series.companions
            for member in {series, *series.companions, *in_step} - its_round.members:
                self._enlist(member, its_round)
        its_round.writes[series] = write

    def _enlist(self, series: Series, its_round: Round) -> None:
        """One that is in another round already stays there."""
        if series not in self._rounds:
            self._rounds[series] = its_round
            its_round.members.add(series)

    def _settle(self, write: Write) -> None:
        if write.is_complete:
            return
        if write.has_ended(self._clock):
            self._complete(write)
        elif write.is_kept_open(self._clock):
            self._keep_open(write)

    def _complete(self, write: Write) -> None:
        write.is_complete = True
        if not (series := write.series):
            self.committed[write.path] = self._pending.pop(write.path).state
            return
        self._history.record(series, write.version)
        if not series.round_starts:
            series.round_starts.append(write.written_at)
        its_round = self._rounds.get(series)
        is_left_over = write not in (self._first.get(series), its_round and its_round.writes.get(series))
        if is_left_over and not write.is_in_place:
            self._commit([write])

    def _keep_open(self, write: Write) -> None:
        self._withdraw(write, for_good=True)
        self._kept_open.add(write.path)
        self.committed[write.path] = write.state

    def _note_deletion(self, path: str) -> None:
        self._kept_open.discard(path)
        if write := self._pending.get(path):
            self._withdraw(write, for_good=False)
        series = self._series_at.get(path)
        if series and (series.kind >= Kind.ARRAYS or len(series.companions) > 1):
            self._deleted[path] = (series, self._clock)
        else:
            self._delete(path)

    def _delete(self, path: str) -> None:
        self.committed.pop(path, None)
        self._deleted.pop(path, None)
        if series := self._series_at.pop(path, None):
            del self._latest[series]

    def _withdraw(self, write: Write, *, for_good: bool) -> None:
        del self._pending[write.path]
        if (series := write.series) is None:
            return
        if self._first.get(series) is write:
            del self._first[series]
        elif (its_round := self._rounds.get(series)) and its_round.writes.get(series) is write:
            del its_round.writes[series]
            if for_good:
                self._expel(series, its_round)
            if not its_round.writes:
                self._end(its_round)

    def _expel(self, series: Series, its_round: Round) -> None:
        """It has turned out not to keep step with the others."""
        its_round.members.remove(series)
        del self._rounds[series]
        series.companions, series.leader = frozenset(), None
        if (write := its_round.writes.pop(series, None)) and write.is_complete:
            series.round_starts.append(write.began_at)
            self._commit([write])

    def _close(self, its_round: Round) -> None:
        its_round.teach_members()
        self._end(its_round)
        self._commit(list(its_round.writes.values()), its_round)

    def _abandon(self, its_round: Round) -> None:
        """Its files under new names do no harm, and those that were overwritten keep their older versions."""
        self._end(its_round)
        self._commit([write for write in its_round.writes.values() if write.is_complete and not write.is_in_place])

    def _end(self, its_round: Round) -> None:
        for series in its_round.members:
            del self._rounds[series]

    def _open_rounds(self) -> list[Round]:
        return list(dict.fromkeys(self._rounds.values()))

    def _has_saved_since_sigterm(self, ending: Ending) -> bool:
        """Whether the script went on to write its usual checkpoint, and then exited with 0."""
        pending = [write for write in self._pending.values() if write.state.kind >= Kind.ARRAYS]
        if ending.killed or ending.handled_since is None or not all(write.is_complete for write in pending):
            return False
        known = {*self._latest, *(write.series for write in pending if write.series)}
        usual = (series for series in known if series.kind >= Kind.ARRAYS and len(series.versions) > 1)
        return any(series.last.began_at > ending.handled_since for series in usual)

    def _first_writes_that_count(self, ending: Ending) -> list[Write]:
        writes, lone_parts = self._first.values(), list[Write]()
        if ending.unwatched and first_round.may_be_two_rounds(writes, ending):
            return []
        if not any(series.kind == Kind.WEIGHTS for series in self._latest):
            lone_parts = first_round.parts_that_may_lack_the_rest(writes, ending, has_peers=self._is_shared)
        return first_round.before_any_cut(writes, lone_parts)

    def _commit_first(self, writes: list[Write]) -> None:
        for write in writes:
            assert write.series
            del self._first[write.series]
        self._commit(writes)

    def _commit(self, writes: list[Write], its_round: Round | None = None) -> None:
        if not writes or any(write.path in self._of_two_rounds for write in writes):
            return
        replaced = {write.path: self.committed.get(write.path) for write in writes}
        for write in writes:
            self.committed[write.path] = write.state
            if self._pending.get(write.path) is write:
                del self._pending[write.path]
            if write.series:
                self._note_latest(write.series, write.path)
        self._commits.append(Commit.of(writes, replaced, its_round))

    def _note_latest(self, series: Series, path: str) -> None:
        if (earlier := self._latest.get(series, path)) != path:
            if earlier in self._deleted:
                self._delete(earlier)
            self._series_at.pop(earlier, None)
        if (other := self._series_at.get(path, series)) is not series:
            del self._latest[other]
        self._latest[series], self._series_at[path] = path, series

    def _take_commits(self) -> list[Commit]:
        commits, self._commits = self._commits, []
        return commits


def _has_grown(old: FileState, new: FileState) -> bool:
    return old.stamp.inode == new.stamp.inode and new.stamp.size >= old.stamp.size and new.verdict != Verdict.FRAGMENT
