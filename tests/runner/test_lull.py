"""A job that wrote checkpoints while no runner looked, and is adopted or killed at any moment of a round."""

import itertools
from types import SimpleNamespace

import pytest

from tests.runner.test_detector import Folder
from trainshed_runner.outputs import watched
from trainshed_runner.outputs.formats import Verdict
from trainshed_runner.outputs.watched import WatchedFolder
from trainshed_runner.outputs.writes import Ending

STYLES = {
    "one file": ["last.pt"],
    "in place": ["model.pt", "optimizer.pt", "scheduler.pt"],
    "with a note": ["model.pt", "optimizer.pt", "state.json"],
    "numbered": ["step-{}/model.pt", "step-{}/optimizer.pt"],
}
MOMENTS = [(style, moment) for style, names in STYLES.items() for moment in range(2 * len(names))]
pytestmark = [pytest.mark.parametrize(("style", "moment"), MOMENTS), pytest.mark.parametrize("stored_step", [0, 1])]


class Adopted(Folder):
    """Its runner saw `stored_step` rounds. The next one comes after three rounds, and `moment` opens and closes."""

    def __init__(self, style, moment, stored_step, monkeypatch, rest=60):
        super().__init__()
        self._names, self.script = STYLES[style], self._script(rest)
        for seconds in itertools.islice(self.script, 2 * len(self._names) * stored_step):
            self.wait(seconds)
        stored = dict(self.files)
        for seconds in itertools.islice(self.script, 2 * len(self._names) * (3 - stored_step) + moment):
            self.now += seconds
        self._changes = {path: state for path, state in self.files.items() if state != stored.get(path)}
        monkeypatch.setattr(watched, "time", SimpleNamespace(time=lambda: self.now))
        monkeypatch.setattr(WatchedFolder, "_remember", lambda _, entry: stored[entry.path])
        source = SimpleNamespace(workdir=None, look=lambda: dict(self.files))
        folder = WatchedFolder(
            source, None, [SimpleNamespace(path=path) for path in stored], shared=False, adopted=True
        )
        self.detector = SimpleNamespace(
            observe=lambda changes, now: folder.observe(changes, now, None),
            finish=lambda changes, now, ending: folder.observe(changes, now, ending),
            committed=folder.detector.committed,
        )

    def _script(self, rest):
        for step in itertools.count(1):
            for path in (name.format(step) for name in self._names):
                self.write(path, step, size=100, is_open=True, verdict=Verdict.FRAGMENT)
                yield min(rest / 5, 3) if path.endswith(".pt") else 0
                self.write(path, step, verdict=Verdict.COMPLETE)
                yield rest if path == self._names[-1].format(step) else 0.2

    @property
    def newest_steps(self):
        """Of each of a checkpoint's files."""
        saved = self.saved
        return {max(saved.get(name.format(step), 0) for step in range(20)) for name in self._names}


@pytest.mark.parametrize("rest", [1.5, 20])
def test_an_adopted_job_gets_no_mixed_checkpoint_and_its_next_ones_count(style, moment, stored_step, rest, monkeypatch):
    folder = Adopted(style, moment, stored_step, monkeypatch, rest)
    folder.wait(0.1)
    for seconds in itertools.islice(folder.script, 16 * len(STYLES[style]) - moment):
        for _ in range(round(seconds * 10)):
            folder.wait(0.1)
            assert len(folder.newest_steps) == 1
    assert folder.newest_steps == {11}


def test_one_stall_holds_a_quick_job_back_for_only_a_few_rounds(style, moment, stored_step, monkeypatch):
    folder = Adopted(style, moment, stored_step, monkeypatch, rest=1.5)
    folder.wait(0.1)
    for seconds in itertools.islice(folder.script, 4 * len(STYLES[style])):  # no look comes for two rounds
        folder.now += seconds
    for seconds in itertools.islice(folder.script, 16 * len(STYLES[style]) - moment):
        assert len(folder.newest_steps) == 1
        folder.wait(seconds)
    assert folder.newest_steps == {13}


def test_a_job_that_was_killed_unwatched_resumes_from_what_was_complete(style, moment, stored_step, monkeypatch):
    folder = Adopted(style, moment, stored_step, monkeypatch)
    folder._changes = {path: state._replace(is_open=False) for path, state in folder._changes.items()}
    folder.end(Ending(killed=True, at=folder.now))
    assert folder.newest_steps == {3 if moment == 0 or style == "numbered" else stored_step}
