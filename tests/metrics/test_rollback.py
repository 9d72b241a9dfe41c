"""Which points of earlier attempts stay, and which runs a later attempt continues."""

import numpy as np
import pytest

from trainshed_metrics.index.history import histories, numbered
from trainshed_metrics.index.series import STEP, VALUE
from trainshed_metrics.tables import RunRow


class Job:
    """Points are written like `loss@4`, or `loss` for a counted step, with `/2` for an epoch. Each takes a second."""

    def __init__(self):
        self.rows, self.stored, self.now, self.number, self.saves = [], {}, 100.0, 0, []
        self.attempt(None)

    def attempt(self, save=-1):
        self.number, self.restored_at = self.number + 1, None if save is None else self.saves[save]
        self.now += 100
        return self._row("resources", "resources")

    def _row(self, source, alias, name="", folder="", reopened=False, purged_from=None, **params):
        self.row = RunRow(attempt=self.number, source=source, alias=alias, name=name, params=params, series={})
        self.row.rank, self.row.folder, self.row.reopened, self.row.purged_from = "0", folder, reopened, purged_from
        self.row.restored_at, self.row.started_at = self.restored_at, self.now
        self.rows.append(self.row)
        return self

    def run(self, text, value=None, source="aim", alias=None, **facts):
        self._row(source, alias or f"run-{len(self.rows)}", **facts)
        series = self.stored[self.row] = {}
        for word in text.split():
            self.now += 1
            if word == "save":
                self.saves.append(self.now)
                continue
            word, _, epoch = word.partition("/")
            key, _, given = word.partition("@")
            earlier, epoch = series.get(key, np.empty((4, 0))), float(epoch) if epoch else None
            step = int(given or earlier.shape[1])
            self.row.series.setdefault(key, {"start": [step, epoch, not given]})
            point = np.array([[step], [epoch], [self.now], [self.number if value is None else value]], float)
            series[key] = np.hstack([earlier, point])
        return self

    def shown(self, column):
        runs = histories(self.rows, self.stored)
        return [{key: points[column].astype(int).tolist() for key, points in run.series().items()} for run in runs]


def losses(start, end, stride=1):
    return " ".join(f"loss@{step}" for step in range(start, end, stride))


@pytest.mark.parametrize(
    ("first", "second", "steps"),
    [
        (f"{losses(0, 3)} acc@2 {losses(3, 5)} save {losses(5, 9)} acc@8", f"{losses(5, 11)} acc@10", [2, 10]),
        ("acc@2 save acc@8", "acc@10", [2, 10]),
        (f"{losses(0, 5)} acc@4 save {losses(5, 9)} acc@8", "loss@5", [4]),
        (f"{losses(0, 5)} acc@4 save {losses(5, 9)} acc@8", None, [4]),
        (f"{losses(0, 5)} save {losses(5, 9)} acc@8", "loss@5", None),
        (f"{losses(0, 5)} save acc@4 {losses(5, 9)} acc@8", None, [4]),
        (f"{losses(0, 5)} save acc@5 loss@5", None, None),
        (f"{losses(0, 5)} save acc@0 {losses(5, 10)} acc@1", None, [0]),
        (f"{losses(0, 5)} acc@0 save {losses(5, 10)} acc@1", None, [0]),
        (f"{losses(0, 500, 100)} save acc@0", None, None),
        ("save loss@0 acc@0 save loss@1 acc@1", "loss@2", [0, 1]),
        ("loss@0 acc@0 save loss@1 acc@1", "loss@1", [0]),
        (f"{losses(0, 3)} acc@2 {losses(3, 6)} acc@5 loss@6 save", "loss@3", [2]),
        (f"hp@0 {losses(0, 5)} acc@4 save loss@5", "hp@0 loss@4", [4]),
        (f"{losses(0, 5)} acc@4 save {losses(5, 9)}", "loss@0", None),
        (f"{losses(0, 3)} acc@0 {losses(3, 6)} acc@1 save {losses(6, 9)}", f"{losses(0, 3)} acc@2", [0, 1, 2]),
        ("loss acc loss acc save loss acc", "loss acc", [0, 1, 2]),
        ("save acc/0 save acc/1", "acc/2", [0, 1, 2]),
    ],
    ids=[
        "past the checkpoint",
        "the only metric",
        "never written again",
        "no point at all",
        "only past the checkpoint",
        "just after the save",
        "one step after the save",
        "by epoch, just after the save",
        "by epoch, an epoch after the save",
        "by epoch, with no sign of how far training was",
        "each epoch saves and then logs",
        "each epoch logs and then saves",
        "an older checkpoint was loaded",
        "the last step is repeated",
        "the checkpoint is ignored",
        "only the step counter starts over",
        "counted",
        "counted, saving and then logging",
    ],
)
def test_only_evaluations_of_the_restored_weights_stay(first, second, steps):
    job = Job().run(first).attempt()
    [run] = (job.run(second) if second else job).shown(STEP)
    assert run.get("acc") == steps


def test_an_evaluation_in_a_run_of_its_own_stays_too():
    job = Job().run(f"{losses(0, 3)} save").run("acc@2", source="tensorboard").run("acc@7", name="later").attempt()
    assert job.shown(STEP) == [{"loss": [0, 1, 2]}, {"acc": [2]}]


def test_a_retry_that_starts_afresh_keeps_nothing():
    job = Job().run(f"{losses(0, 20)} acc@19", fold=0).run("loss@0", fold=1).attempt(None)
    assert job.shown(VALUE) == []
    assert job.run("loss@0 acc@25", fold=0).shown(VALUE) == [{"loss": [2], "acc": [2]}]


def test_a_script_with_checkpoints_elsewhere_keeps_its_curve():
    job = Job().run(f"hp@0 {losses(0, 3)} acc@2 {losses(3, 6)} acc@5").attempt(None).run("hp@0 loss@3")
    assert job.shown(VALUE) == [{"hp": [2], "loss": [1, 1, 1, 2], "acc": [1]}]


def test_a_checkpoint_of_an_abandoned_attempt_brings_its_points_back():
    job = Job().run("loss@0 save loss@1 acc@1 save loss@2").attempt(0).run("loss@1 loss@2 acc@2 save")
    assert job.shown(VALUE) == [{"loss": [1, 2, 2], "acc": [2]}]
    assert job.attempt(1).shown(VALUE) == [{"loss": [1, 1], "acc": [1]}]
    assert job.run("loss@2").attempt(2).run("loss@3").shown(VALUE) == [{"loss": [1, 2, 2, 4], "acc": [2]}]


def test_a_purge_marker_reaches_into_earlier_attempts():
    folder = {"source": "tensorboard", "alias": "output/tb"}
    job = Job().run(f"{losses(0, 4)} acc@3 save", **folder).attempt().run("", reopened=True, purged_from=2, **folder)
    assert job.shown(STEP) == [{"loss": [0, 1]}]


@pytest.mark.parametrize("source", ["aim", "tensorboard"])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (["loss@0 loss@1 loss@2", "loss@0 loss@1 save"], ["loss@2"]),
        (["loss@0 loss@1 loss@2", "loss@0 save loss@1 loss@2"], ["loss@1 loss@2"]),
        (["loss@0 loss@1 loss@2", "save loss@0"], ["loss@1 loss@2"]),
        (["loss@0 loss@1 loss@2 save"], ["loss@0 loss@1 loss@2"]),
        (["loss@10 loss@20 loss@30 save"], ["loss@11 loss@22 loss@33"]),
        (["loss@0 loss@1 loss@2 save", "loss@0 loss@1"], ["loss@0 loss@1 loss@2"]),
        (["loss@0 save loss@1 loss@2", "loss@0 loss@1"], ["loss@1 loss@2", "loss@0 loss@1 loss@2"]),
        (["loss loss loss", "loss save loss"], ["loss loss"]),
        (["loss loss loss save", "loss"], ["loss loss loss"]),
        (["loss save loss"], ["loss loss", "loss loss loss"]),
        (["loss/0 loss/1 loss/2 save"], ["loss/0 loss/1 loss/2"]),
    ],
)
def test_folds_that_look_alike_are_not_spliced(source, before, after):
    job = Job()
    for fold, text in enumerate(before):
        job.run(text, fold, source)
    job.attempt()
    for fold, text in enumerate(after, 2 - len(after)):
        job.run(text, fold, source)
    assert job.shown(VALUE) == [{"loss": [0, 0, 0]}, {"loss": [1, 1, 1]}]


@pytest.mark.parametrize(
    ("old", "new", "text", "runs"),
    [
        ({"fold": 0}, {"fold": 1}, "loss@2", 2),
        ({"name": "fold 0"}, {"name": "fold 1"}, "loss", 2),
        ({"lr": 1}, {"lr": 2}, "loss", 2),
        ({"lr": 1}, {"lr": 1, "resumed": True}, "loss", 1),
        ({"lr": 1, "out_dir": "a"}, {"lr": 1, "out_dir": "b"}, "loss", 1),
        ({"name": "brave-fox"}, {"name": "calm-owl"}, "loss@2", 1),
        ({"alias": "a", "lr": 1}, {"alias": "a"}, "loss@0", 1),
    ],
)
def test_names_and_parameters_say_whether_a_run_goes_on(old, new, text, runs):
    assert len(Job().run("loss loss save", **old).attempt().run(text, **new).shown(STEP)) == runs


def test_an_older_stream_with_all_folders_in_one_run_keeps_each_folders_points():
    text = f"{losses(0, 6)} loss{{folder=version_1}}@0 save"
    job = Job().run(text, source="tensorboard").attempt().run("loss@3", source="tensorboard")
    assert job.shown(STEP) == [{"loss": [0, 1, 2, 3], "loss{folder=version_1}": [0]}]


def test_folders_make_one_run_for_each_fold():
    job = Job()
    for label in ("train", "val", "train", "val"):
        job.run("loss@0", source="tensorboard", folder=label)
    assert list(numbered(histories(job.run("loss@0").rows, job.stored)).values()) == [1, 1, 2, 2, 3]
