"""A script that overwrites its checkpoint about as often as the node looks, or more often."""

import itertools
import random

import pytest

from trainshed_runner.outputs.detector import Detector
from trainshed_runner.outputs.formats import Verdict
from trainshed_runner.outputs.names import kind_of
from trainshed_runner.outputs.states import FileState, Stamp
from trainshed_runner.outputs.writes import Ending

STYLES = [("model.pt", "optimizer.pt"), ("model.pt", "optimizer.pt", "state.json"), ("a.pt", "b.pt", "c.pt")]


class Run:
    def __init__(self, seed, rest, *, late_looks=0.0):
        self.rng, self.now, self._late_looks = random.Random(seed), 1000.0, late_looks
        self.names, self.detector, self._steps = self.rng.choice(STYLES), Detector({}, self.now), {}
        self._script = self._writes(rest, self.rng.choice([0.01, 0.1, 0.3]) * rest)
        self._next, self.last_write = next(self._script), None

    def _writes(self, rest, writing):
        """Each opening and closing of a file, as its time, path, step and whether it is then open."""
        at, gap = self.now + self.rng.uniform(0, 0.3), writing * self.rng.choice([0.05, 0.5])
        for step in itertools.count(1):
            for path, (is_open, seconds) in itertools.product(self.names, [(True, writing), (False, gap)]):
                yield at, path, step, is_open
                at += seconds * self.rng.uniform(0.7, 1.3)
            at += rest * self.rng.uniform(0.8, 1.2)

    def changes(self, is_over=lambda: False):
        """Until the next look, or until the script is over."""
        self.now += self.rng.uniform(0.1, 0.11) + (self.rng.random() < self._late_looks) * self.rng.uniform(0, 2)
        changes = {}
        while self._next[0] <= self.now and not is_over():
            (at, path, step, is_open), self.last_write, self._next = self._next, self._next, next(self._script)
            stamp = Stamp(1, 100 if is_open else 10_000, int(at * 1e9), int(at * 1e9))
            changes[path] = FileState(stamp, kind_of(path), Verdict.FRAGMENT if is_open else Verdict.COMPLETE, is_open)
            self._steps[path, stamp] = step
        return changes

    def go_on(self, seconds):
        until = self.now + seconds
        while self.now < until:
            self.detector.observe(self.changes(), self.now)
            assert self.saved_step is not None

    def stop_after(self, path):
        """Returns the changes up to the next closing of that file."""

        def is_over():
            return self.last_write[1::2] == (path, False) and self.last_write[0] > began

        began = self.now
        changes = self.changes(is_over)
        while not is_over():
            self.detector.observe(changes, self.now)
            changes = self.changes(is_over)
        return changes

    @property
    def saved_step(self):
        """None for a mix, and 0 for nothing."""
        committed = self.detector.committed
        steps = {self._steps[path, committed[path].stamp] if path in committed else 0 for path in self.names}
        return steps.pop() if len(steps) == 1 else None


@pytest.mark.parametrize("late_looks", [0, 0.1])
@pytest.mark.parametrize("rest", [0.02, 0.05, 0.1, 0.2, 0.4, 1])
def test_no_files_of_two_steps_are_paired_and_checkpoints_still_count(rest, late_looks):
    for seed in range(20):
        (run := Run(seed, rest, late_looks=late_looks)).go_on(15)
        assert run.saved_step, seed


@pytest.mark.parametrize("rest", [0.02, 0.1, 0.4])
def test_a_script_that_hangs_between_two_files_and_is_killed_leaves_no_mix(rest):
    for seed in range(20):
        (run := Run(seed, rest)).go_on(5)
        run.detector.observe(run.stop_after(run.names[0]), run.now)
        for _ in range(seed):
            run.now += 0.1
            run.detector.observe({}, run.now)
        run.detector.finish({}, run.now + 0.1, Ending(killed=True, at=run.now))
        assert run.saved_step, seed


@pytest.mark.parametrize("rest", [0.02, 0.1, 0.4])
@pytest.mark.parametrize("ending", [Ending(succeeded=True), Ending(handled_since=1005)])
def test_a_script_that_ends_in_order_keeps_its_last_checkpoint(rest, ending):
    for seed in range(20):
        (run := Run(seed, rest)).go_on(5)
        run.detector.finish(run.stop_after(run.names[-1]), run.now, ending)
        assert run.saved_step == run.last_write[2], seed


@pytest.mark.parametrize(
    ("others", "looks_apart", "looks_a_round"),
    [(["status.json", "progress.json"], 0.1, 50), (["{}-a.txt", "{}-b.txt"], 2, 1)],
)
def test_files_that_never_rest_hold_no_checkpoint_back(others, looks_apart, looks_a_round):
    detector = Detector({}, 1000)
    for look in range(1, 200):
        now = 1000 + look * looks_apart
        stamp = Stamp(1, 10, int(now * 1e9), int(now * 1e9))
        paths = [name.format(look) for name in others] + ["last.pt"] * (look % looks_a_round == 0)
        detector.observe({path: FileState(stamp, kind_of(path), Verdict.COMPLETE) for path in paths}, now)
        if look in (110, 160):
            assert now - detector.committed["last.pt"].stamp.changed_ns / 1e9 < 1.1
