"""Which files each save of a replica holds, on a real folder."""

import time
from datetime import UTC, datetime

import pytest

from tests.harness import eventually
from trainshed_proto.launch import ReplicaId
from trainshed_runner.journal import Journal, ReplicaState
from trainshed_runner.outputs.saver import Objects
from trainshed_runner.outputs.snapshots import Snapshots
from trainshed_runner.outputs.workdir import WorkdirRules
from trainshed_runner.outputs.writes import Ending
from trainshed_shared.artifacts.manifest import decode_entry


class Replica:
    def __init__(self, folder, state=None):
        self.folder, self.store = folder, {}
        state = state or ReplicaState(id=ReplicaId(job_id="j", attempt=1), workdir=WorkdirRules())
        self.journal = Journal(folder, state, bool)
        self.snapshots = Snapshots(
            folder, self.journal, Objects("j", lambda key, data, _: self.store.update({key: data})), []
        )

    def write(self, *paths):
        for path in paths:
            (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / path).write_text("[1]" if path.endswith(".json") else "weights")
            written_at = time.time()
            eventually(lambda since=written_at: time.time() > since + 0.01)  # the files' clock ticks seldom
        for folder in self.snapshots.folders:
            self.snapshots.look(folder)

    def saved(self):
        manifest = self.store[self.journal.state.report.saves[-1].artifact.manifest]
        return [decode_entry(line).path for line in manifest.splitlines()[1:]]


@pytest.fixture
def replica(tmp_path):
    return Replica(tmp_path)


def test_a_slow_save_holds_nothing_of_the_checkpoints_that_overtook_it(replica):
    for step in range(1, 8):
        replica.write(f"output/step-{step}/model.pt", f"output/step-{step}/state.json")
        while step == 2 and replica.snapshots.has_unsaved_checkpoint:
            replica.snapshots.save_checkpoint(None)
    replica.snapshots.save(None)
    assert {path.partition("/")[0] for path in replica.saved()} == {"step-1", "step-2"}


def test_a_file_that_is_written_once_does_not_hide_the_checkpoints_beside_the_code(replica):
    replica.write("output/tokenizer.model")
    replica.snapshots.save_on_order("now", None)
    for step in range(4):
        replica.write(f"code/step-{step}.pt")
    replica.snapshots.finish(Ending())
    assert [save.paths for save in replica.journal.state.report.saves[-3:]] == [
        [f"workdir/step-{step}.pt"] for step in (1, 2, 3)
    ]


def test_half_of_a_first_checkpoint_is_kept_for_download_but_not_for_a_resume(replica):
    replica.write("output/train.log", "output/step-1/model.pt")
    left = replica.snapshots.finish(Ending(killed=True, at=time.time()))
    assert replica.saved() == ["train.log"]
    assert b"step-1/model.pt" in replica.store[left.manifest]
    [notice] = replica.journal.state.report.notices
    assert "a resume starts without 'step-1/model.pt'" in notice


@pytest.mark.parametrize("journalled", ["output/step-1/model.pt", "output/train.log"])
@pytest.mark.parametrize("is_killed", [False, True])
def test_a_journal_that_fell_behind_makes_no_save_without_the_latest_checkpoint(replica, journalled, is_killed):
    """A full disk stopped the journal, and the save that it names has since been deleted from the store."""
    replica.write(journalled)
    replica.snapshots.save_on_order("now", None)
    replica.journal.advance(started_at=datetime.now(UTC))
    stale = replica.journal.state.model_copy(deep=True)
    replica.write("output/step-2/model.pt", "output/step-2/optimizer.pt")

    adopted = Replica(replica.folder, stale)
    adopted.write()
    adopted.snapshots.save(None)
    assert adopted.journal.state.report.saves[-1].number == 1
    if is_killed:
        left = adopted.snapshots.finish(Ending(killed=True, at=time.time()))
        assert b"step-2/model.pt" in adopted.store[left.manifest]
        assert adopted.journal.state.report.saves[-1].number == 1 or "step-2/model.pt" in adopted.saved()
    else:
        adopted.snapshots.save_on_order("later", None)
        adopted.write("output/later.log")
        adopted.snapshots.save(None)
        assert {"step-2/model.pt", "later.log"} <= set(adopted.saved())


def test_an_adopted_job_without_checkpoints_goes_on_saving_its_logs(replica):
    replica.write("output/train.log")
    replica.snapshots.save(None)
    replica.journal.advance(started_at=datetime.now(UTC))
    adopted = Replica(replica.folder, replica.journal.state)
    adopted.write("output/later.log")
    adopted.snapshots.save(None)
    assert adopted.saved() == ["later.log", "train.log"]


def test_the_timeline_says_when_the_working_directory_grows_large(replica, monkeypatch):
    monkeypatch.setattr("trainshed_runner.outputs.snapshots._LARGE_WORKDIR_BYTES", 10)
    replica.write("code/a", "code/b")
    replica.snapshots.finish(Ending(succeeded=True))
    [notice] = replica.journal.state.report.notices
    assert "beside its code" in notice
