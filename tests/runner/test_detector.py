"""Telling a complete checkpoint from one that is half written."""

import itertools
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trainshed_runner.outputs.detector import Detector
from trainshed_runner.outputs.first_round import QUIET_SECONDS
from trainshed_runner.outputs.formats import Verdict
from trainshed_runner.outputs.names import Kind, kind_of
from trainshed_runner.outputs.states import FileState, Stamp
from trainshed_runner.outputs.writes import Ending

KILLED, FAILED = Ending(killed=True), Ending()


class Folder:
    """A script's output folder, looked at ten times a second. Each write is labelled with its step."""

    def __init__(self):
        self.now, self._ticks, self.files, self._changes, self._steps = 1000.0, itertools.count(1), {}, {}, {}
        self.detector = Detector({}, self.now)

    def write(self, path, step=0, size=10_000, is_open=False, verdict=Verdict.BINARY, earlier_by=0):
        at = round(self.now * 1e9) + 1000 * next(self._ticks)
        stamp = Stamp(1, size, at - earlier_by * 10**9, at)
        self.files[path] = self._changes[path] = FileState(stamp, kind_of(path), verdict, is_open)
        self._steps[stamp] = step

    def delete(self, path):
        del self.files[path]
        self._changes[path] = None

    def wait(self, seconds):
        for _ in range(round(seconds * 10)):
            self.now += 0.1
            changes, self._changes = self._changes, {}
            self.detector.observe(changes, self.now)
        return self.saved

    def save(self, step, *paths, rest=QUIET_SECONDS + 1):
        for path in paths:
            self.write(path, step)
        return self.wait(rest)

    def resume(self):
        self.now += 30
        self.detector = Detector(dict(self.files), self.now)

    def end(self, ending=KILLED):
        self.detector.finish(self._changes, self.now + 0.01, ending)
        return self.saved

    @property
    def saved(self):
        return {path: self._steps[state.stamp] for path, state in self.detector.committed.items()}


@pytest.fixture
def folder():
    return Folder()


@pytest.mark.parametrize(
    "names", ["{part}.pt", "step-{step}/{part}.pt", "shard-{number}.pt", "step-{step}/w{number}.bin"]
)
@settings(max_examples=20)
@given(gaps=st.lists(st.floats(0.1, 50), min_size=2, max_size=2), resumed=st.booleans())
def test_after_one_round_no_part_of_a_round_is_saved(names, gaps, resumed):
    def paths(step):
        return [names.format(step=step, part=part, number=number) for number, part in enumerate("abc")]

    folder = Folder()
    folder.save(9, *paths(9))
    if resumed:
        folder.resume()
    *first, last = paths(10)
    for path, gap in zip(first, gaps, strict=True):
        assert 10 not in folder.save(10, path, rest=gap).values()
    assert [folder.save(10, last, rest=0.2)[path] for path in paths(10)] == [10, 10, 10]


@pytest.mark.parametrize(
    ("paths", "rounds"),
    [(("model.pt", "optimizer.pt"), 1), (("shard-0.pt", "shard-1.pt"), 1), (("encoder.pt", "decoder.pt"), 2)],
)
def test_a_script_that_hangs_between_two_files_leaves_no_mix_of_two_steps(folder, paths, rounds):
    for step in range(rounds):
        folder.save(step, *paths)
    folder.save(9, paths[0], rest=1800)
    assert folder.end() == dict.fromkeys(paths, rounds - 1)


def test_a_script_that_gives_up_a_file_is_saved_once_it_goes_on(folder):
    for step in (1, 2):
        folder.save(step, "model.pt", "optimizer.pt")
    assert [folder.save(step, "model.pt")["model.pt"] for step in (3, 4, 5)] == [2, 4, 5]


def test_a_script_that_never_rests_is_still_saved(folder):
    folder.write("config.json")
    for step in range(1, 6):
        half = folder.save(step, "a.pt", rest=0.3)
        saved = folder.save(step, "b.pt", rest=0.3)
    assert (half["a.pt"], half["b.pt"], saved["a.pt"], saved["b.pt"]) == (4, 4, 5, 5)


def test_shards_that_are_written_side_by_side_may_end_in_any_order(folder):
    shards, rng = [f"part{number}.pt" for number in range(4)], random.Random(0)
    folder.save(0, *shards)
    for step in range(1, 8):
        rng.shuffle(shards)
        assert set(folder.save(step, *shards[:3], rest=0.3).values()) == {step - 1}
        assert set(folder.save(step, shards[3], rest=3).values()) == {step}


def test_looks_that_are_far_apart_never_mix_two_rounds(folder):
    for step in (1, 2, 3):
        folder.save(step, "model.pt", "optimizer.pt", rest=1)
    for step, path in [(4, "model.pt"), (4, "optimizer.pt"), (5, "model.pt")]:
        folder.write(path, step)
        folder.now += 0.5
    assert folder.wait(0.3) == {"model.pt": 3, "optimizer.pt": 3}
    assert folder.save(5, "optimizer.pt", rest=0.2) == {"model.pt": 5, "optimizer.pt": 5}


@pytest.mark.parametrize("sample", ["samples/{}.png", "samples/{}.npy", "status.json", "buffer.pt"])
def test_files_that_change_all_the_time_neither_block_nor_fake_a_round(folder, sample):
    numbers = itertools.count()

    def train(seconds):
        for number in itertools.islice(numbers, round(seconds / 0.3)):
            folder.save(0, sample.format(number), rest=0.3)
        return folder.saved.get("model.pt"), folder.saved.get("optim.pt")

    train(2)
    for step in (1, 2, 3):
        folder.save(step, "model.pt", "optim.pt", rest=0)
        assert train(8) == (step, step)
    folder.write("model.pt", 4)
    assert train(8) == (3, 3)
    assert folder.end()["model.pt"] == 3


def test_the_best_weights_are_not_waited_for(folder):
    for step in (1, 2, 3):
        folder.save(step, "last.ckpt", "best.ckpt", rest=4)
    assert folder.save(4, "last.ckpt", rest=0.2) == {"last.ckpt": 4, "best.ckpt": 3}


def test_a_file_that_has_left_the_round_is_missed_only_once(folder):
    for step in (1, 2):
        folder.save(step, "model.pt", "top.pt")
    assert folder.save(3, "model.pt")["model.pt"] == 2
    assert folder.save(4, "model.pt", rest=0.2) == {"model.pt": 4, "top.pt": 2}


def test_files_that_take_turns_are_checkpoints_of_their_own(folder):
    for step in range(9):
        assert folder.save(step, f"slot{step % 3}.pt")[f"slot{step % 3}.pt"] == step


def test_a_checkpoint_that_is_deleted_to_make_room_stays_until_the_next_is_complete(folder):
    folder.save(1, "epoch-1.pt")
    folder.delete("epoch-1.pt")
    folder.write("epoch-2.pt", 2, size=10, is_open=True)
    assert folder.wait(100) == {"epoch-1.pt": 1}
    assert folder.save(2, "epoch-2.pt", rest=0.2) == {"epoch-2.pt": 2}


@pytest.mark.parametrize(
    ("last_file", "step"),
    [
        (None, 1),
        ({"size": 4000}, 1),
        ({"size": 9990}, 1),
        ({}, 2),
        ({"size": 4000, "verdict": Verdict.COMPLETE}, 2),
        ({"size": 20_000, "verdict": Verdict.FRAGMENT}, 1),
    ],
)
def test_a_kill_right_after_a_round(folder, last_file, step):
    folder.write("a.pt", 1)
    folder.write("b.pt", 1, verdict=Verdict.COMPLETE if "verdict" in (last_file or {}) else Verdict.BINARY)
    folder.wait(QUIET_SECONDS + 1)
    folder.write("a.pt", 2)
    if last_file is not None:
        folder.write("b.pt", 2, **last_file)
    assert folder.end() == {"a.pt": step, "b.pt": step}


def test_a_first_checkpoint_that_a_kill_cut_short_is_left_out_whole(folder):
    folder.save(0, "config.yaml")
    folder.save(1, "model.pt", rest=0.5)
    folder.write("optimizer.pt", 1, is_open=True)
    folder.wait(0.5)
    folder.write("optimizer.pt", 1, size=20_000)
    assert folder.end() == {"config.yaml": 0}


@pytest.mark.parametrize("rest", [0, 0.5, QUIET_SECONDS - 1])
@pytest.mark.parametrize(
    "written",
    [
        ["model.pt"],
        ["model.pt", "optimizer.pt"],
        ["generator_last.pth"],
        ["checkpoint-5/config.json", "checkpoint-5/model.safetensors"],
        ["shard-0.ckpt"],
    ],
)
def test_a_first_checkpoint_that_is_killed_between_two_files_is_left_out_whole(folder, written, rest):
    folder.save(0, "config.yaml")
    folder.save(1, *written, rest=rest)
    assert folder.end(Ending(killed=True, at=folder.now)) == {"config.yaml": 0}


@pytest.mark.parametrize("path", ["last.pt", "checkpoint.pth.tar", "run/ckpt_epoch_1.pt", "model.ckpt", "best.pt"])
def test_a_first_checkpoint_of_one_file_counts_at_once(folder, path):
    folder.write(path, 1, verdict=Verdict.COMPLETE)
    assert folder.end() == {path: 1}


@pytest.mark.parametrize(
    ("path", "ending", "counts"),
    [
        ("model.pt", FAILED, True),
        ("model.pt", Ending(killed=True, handled_since=0), True),
        ("shard-0.pt", Ending(succeeded=True), True),
        ("shard-0.pt", FAILED, False),
    ],
)
def test_a_first_part_after_other_endings(folder, path, ending, counts):
    folder.save(1, path, rest=1)
    assert (path in folder.end(ending)) == counts


@pytest.mark.parametrize("is_killed", [False, True])
@pytest.mark.parametrize(
    ("paths", "size", "gap"),
    [
        ([f"model-0000{number}-of-00003.safetensors" for number in (1, 2, 3)], 10_000, 100),
        ([f"shard-{number}.pt" for number in range(12)], 10_000, 3),
        (["model.pt", "optimizer.pt"], 2 * 10**9, 60),
    ],
)
def test_a_first_checkpoint_that_takes_long_counts_only_with_its_last_file(folder, paths, size, gap, is_killed):
    for path in paths[:-1]:
        folder.write(path, 1, size, verdict=Verdict.COMPLETE)
        assert not folder.wait(gap)
    if is_killed:
        assert not folder.end(Ending(killed=True, at=folder.now))
    else:
        folder.write(paths[-1], 1, size, verdict=Verdict.COMPLETE)
        assert list(folder.wait(QUIET_SECONDS + 1)) == paths


@pytest.mark.parametrize(("path", "seconds"), [("last.pt", QUIET_SECONDS), ("model.pt", 120), ("w-1-of-2.pt", 600)])
def test_a_large_first_file_that_stays_alone_counts_in_the_end(folder, path, seconds):
    folder.write(path, 1, 10**10, verdict=Verdict.COMPLETE)
    assert folder.wait(seconds + 1) == {path: 1}


def test_new_weights_after_the_first_checkpoint_survive_a_kill(folder):
    folder.save(1, "last.pt")
    folder.save(2, "stage_one.pt", rest=1)
    assert folder.end() == {"last.pt": 1, "stage_one.pt": 2}


def test_a_file_that_an_exception_cut_short_is_not_saved_while_the_job_lingers(folder):
    folder.save(1, "model.pt")
    folder.write("model.pt", 2, size=4000)
    assert folder.wait(30) == folder.end(FAILED) == {"model.pt": 1}


@pytest.mark.parametrize("verdict", [Verdict.FRAGMENT, Verdict.BINARY])
def test_weights_that_are_written_slowly_are_not_taken_for_a_log(folder, verdict):
    for second in range(1, 120):
        folder.write("checkpoint.pth.tar", size=second, is_open=True, verdict=verdict)
        folder.write("transcript", size=second, is_open=True, verdict=Verdict.TEXT)
        folder.wait(1)
    assert list(folder.saved) == ["transcript"]


@pytest.mark.parametrize(("before", "after", "steps"), [("a", "", (1, 1)), ("a", "b", (2, 2)), ("", "a", (2, 1))])
def test_what_a_handler_does_after_sigterm(folder, before, after, steps):
    folder.save(1, "a", "b")
    folder.save(2, *before, rest=1)
    for path in after:
        folder.write(path, 2, size=9500)
    assert tuple(folder.end(Ending(killed=True, handled_since=folder.now)).values()) == steps


def test_a_script_that_saves_after_sigterm_is_believed_though_its_rounds_outran_the_looks(folder):
    for step in (1, 2, 3):
        folder.save(step, "model.pt", "trainer.pt", rest=0.5)
    folder.write("model.pt", 4)
    folder.write("trainer.pt", 4, size=0, is_open=True, verdict=Verdict.FRAGMENT)
    folder.wait(0.1)
    terminated_at = folder.now
    folder.now += 1
    folder.save(5, "model.pt", "trainer.pt", rest=0.1)
    assert folder.end(Ending(handled_since=terminated_at)) == {"model.pt": 5, "trainer.pt": 5}


def test_what_a_resumed_script_writes_at_its_start_holds_no_checkpoint_back(folder):
    folder.save(0, "args.json")
    folder.save(1, "last.pt")
    folder.resume()
    folder.save(0, "args.json", rest=20)
    assert folder.save(2, "last.pt", rest=0.2)["last.pt"] == 2


@pytest.mark.parametrize(
    ("kind", "paths"),
    [
        (Kind.LOG, "train.log lightning_logs/version_0/events.out.tfevents.1 wandb/run/files/output.txt"),
        (Kind.WEIGHTS, "lr_0.5_temp_0.1/last.pth model_temp0.5.pt partial_conv.pth wandb/run/files/model.h5"),
        (Kind.LOOSE, "5.orbax-checkpoint-tmp-0/d/a a.pt.tmp.123 tmpab12cd34 a_tmp.pt"),
        (
            Kind.LOOSE,
            "metrics.csv a/1.PNG last.pt.tmp tmp-checkpoint-5/model.safetensors step-5.tmp/a.pt",
        ),
        (Kind.OTHER, "config.yaml temperature.json"),
        (Kind.BEST, "model_best.pth.tar best/model.safetensors"),
        (Kind.WEIGHTS, "logs/a.pt tmp_trainer/checkpoint-5/optimizer.pt checkpoint ckpt.npz wandb/run/files/m.pt"),
    ],
)
def test_what_names_suggest(kind, paths):
    assert {path: kind_of(path) for path in paths.split()} == dict.fromkeys(paths.split(), kind)


@pytest.mark.parametrize("path", ["study.db", "replay.dat", "history.h5"])
def test_a_database_or_a_mapped_array_that_stays_open_is_saved_and_survives_a_kill(folder, path):
    folder.write(path, is_open=True)
    assert path in folder.wait(6)
    folder.write(path, 1)
    assert folder.end() == {path: 1}


@pytest.mark.parametrize("improving", [("epoch={}.ckpt", "last.ckpt"), ("last.ckpt", "model.ckpt")])
def test_weights_that_are_saved_only_when_the_score_improves_are_not_waited_for(folder, improving):
    for step in (1, 2, 3):
        folder.save(step, *(name.format(step) for name in improving))
    assert folder.save(4, "last.ckpt", rest=1)["last.ckpt"] == 4


def test_a_crash_between_deleting_a_checkpoint_and_writing_the_next_keeps_it(folder):
    folder.save(1, "epoch-1.pt")
    folder.delete("epoch-1.pt")
    assert folder.end(FAILED) == {"epoch-1.pt": 1}


def test_a_file_that_has_become_smaller_for_good_is_doubted_only_once(folder):
    for step, size in enumerate([100_000, 100_010, 70_000, 70_010]):
        folder.write("state.pkl", step, size)
        folder.wait(5)
    assert folder.saved == {"state.pkl": 3}


@pytest.mark.parametrize("twice", ["model.pt", "optimizer.pt"])
@pytest.mark.parametrize("set_back", [False, True])
def test_a_file_that_is_written_twice_or_has_its_time_set_back_puts_no_round_out_of_step(folder, twice, set_back):
    for step in range(1, 7):
        for path in ("model.pt", "optimizer.pt"):
            saved = folder.save(step, path, rest=0.1)
            if (step, path) == (3, twice):
                folder.write(path, step, earlier_by=set_back)
                saved = folder.wait(0.1)
            assert len(set(saved.values())) <= 1
        assert set(folder.wait(6).values()) == {step}


def test_an_optimizer_as_large_as_its_model_is_still_waited_for(folder):
    for step in (1, 2, 3):
        folder.save(step, "model_last.pt", "optimizer.pt")
    folder.save(4, "model_last.pt", rest=2)
    assert folder.end() == {"model_last.pt": 3, "optimizer.pt": 3}


def test_the_files_of_a_steps_folder_are_waited_for_in_any_order(folder):
    for step in (1, 2, 3):
        folder.save(step, f"checkpoint-{step}/model.safetensors", f"checkpoint-{step}/rng_state_1.pth")
    assert 4 not in folder.save(4, "checkpoint-4/rng_state_1.pth").values()


@pytest.mark.parametrize(("note", "evaluating"), [("metrics.json", 1), ("report.json", 50)])
def test_weights_do_not_wait_for_the_result_of_their_evaluation(folder, note, evaluating):
    for step in (1, 2, 3):
        assert folder.save(step, "last.pt", rest=evaluating).get("last.pt", 1) == step
        folder.save(step, note, rest=100)


def test_the_epochs_of_several_folds_are_not_taken_for_shards(folder):
    for step, (fold, epoch) in enumerate(itertools.product(range(3), range(3)), 1):
        half = folder.save(step, f"fold{fold}/model_{epoch}.pt", rest=0.3)
        assert step not in half.values()
        assert list(folder.save(step, f"fold{fold}/optim_{epoch}.pt").values()).count(step) == 2


NAMES = [
    "last.pt",
    "model.pt",
    "state.json",
    "ckpt-{}.pt",
    "w{}.bin",
    "step-{}/a.pt",
    "step-{}/b.json",
    "{}.png",
    "a.db",
]


@pytest.mark.parametrize("seed", range(100))
def test_whatever_a_script_does_no_fragment_stands_and_a_success_keeps_the_rest(seed):
    rng, folder = random.Random(seed), Folder()
    names = rng.sample(NAMES, rng.randint(1, 5))
    for _ in range(150):
        path, action = rng.choice(names).format(rng.randrange(4)), rng.random()
        if action < 0.6:
            verdict = rng.choice(
                [Verdict.COMPLETE, Verdict.BINARY, Verdict.FRAGMENT] if ".pt" in path else [Verdict.TEXT]
            )
            folder.write(path, size=rng.choice([0, 50, 9900, 10_000]), is_open=rng.random() < 0.2, verdict=verdict)
        elif action < 0.7 and path in folder.files:
            folder.delete(path)
        elif action < 0.75:
            folder.now += rng.choice([1, 100])
        elif action < 0.76:
            folder.wait(0.1)
            folder.detector.commit_all()
        else:
            folder.wait(rng.choice([0.1, 0.1, 0.5, 6]))
        assert all(state.verdict != Verdict.FRAGMENT for state in folder.detector.committed.values())
    for path, state in folder.files.items():
        if state.is_open:
            folder.write(path, size=state.stamp.size, verdict=state.verdict)
    folder.end(Ending(succeeded=True))
    set_aside = [write.state for write in folder.detector.pending if not write.is_complete]
    assert all(state.verdict == Verdict.FRAGMENT and state in folder.files.values() for state in set_aside)
    Detector(folder.detector.committed, folder.now, shared=seed % 2 == 0)


@pytest.mark.parametrize("size", [10_000, 0])
def test_a_write_that_is_first_seen_under_the_last_ones_times_begins_then(folder, size):
    for step in (1, 2):
        folder.save(step, "shard-0.pt")
    last = folder.files["shard-0.pt"]
    opened = last._replace(is_open=True, stamp=last.stamp._replace(size=size))
    folder.detector.observe({"shard-0.pt": opened}, opened_at := folder.now)
    folder.write("shard-0.pt", 3)
    [commit] = folder.detector.observe(folder._changes, folder.now + 0.1) + folder.detector.observe({}, folder.now + 1)
    assert commit.began_at == opened_at


@pytest.mark.parametrize(("cycle", "unseen_since"), [(1, 1003), (60, None)])
def test_a_round_says_when_a_late_look_may_have_hidden_the_one_before(folder, cycle, unseen_since):
    for step in (1, 2, 3):
        folder.save(step, "shard-0.pt", rest=cycle)
    folder.now += 2
    folder.write("shard-0.pt", 6, verdict=Verdict.COMPLETE)
    commit = folder.detector.finish({"shard-0.pt": folder.files["shard-0.pt"]}, folder.now + 0.1, FAILED)[-1]
    assert commit.unseen_since == pytest.approx(unseen_since)
