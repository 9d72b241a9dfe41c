"""Filtering, sorting and exporting runs."""

import csv
import io
import math
from types import SimpleNamespace

import numpy as np
import pytest

from trainshed import BadInputError, Condition, Curve, Curves, Order, RunTable
from trainshed._runs.exports import write_csv
from trainshed.cli import compare
from trainshed.cli.charts import chart
from trainshed.cli.run_tables import print_runs
from trainshed_metrics.runs import curve_replies
from trainshed_metrics.runs.selection import differing, selected
from trainshed_proto.inputs import JobInputs
from trainshed_proto.runs import MetricSummary, Run
from trainshed_scheduler.api.jobs.differences import _between, _facts


def row(name, loss=None, **hyperparameters):
    summary = {"name": "loss", "last": loss, "min": loss, "max": loss}
    return {"id": name, "hyperparameters": hyperparameters, "metrics": {} if loss is None else {"loss{a=b}": summary}}


ROWS = [
    row("a", 0.5, lr="1e-2", optimizer="AdamW", amp=True),
    row("b", "NaN", lr=0.01, optimizer="sgd", amp="true"),
    row("c", "-Infinity", lr="auto", amp=False),
    row("d", lr=9),
    row("e", 2, lr=10),
]


def ids(where=(), order=()):
    return "".join(each["id"] for each in selected(ROWS, [*map(Condition.parse, where)], [*map(Order.parse, order)]))


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("lr=0.01", "ab"),
        ("lr != 1e-2", "cde"),
        ("lr>=9", "de"),
        ("amp=true", "ab"),
        ("optimizer~adam", "a"),
        ("optimizer!=sgd", "a"),
        ("min(loss)<1", "ac"),
        ("last(loss{a=b})>0", "ae"),
        ("last(loss)=nan", "b"),
        ("optimizer=sgd or True", ""),
    ],
)
def test_conditions(condition, expected):
    assert ids(where=[condition]) == expected


def test_runs_without_a_number_come_last_either_way():
    assert (ids(order=["min(loss)"]), ids(order=["-min(loss)"])) == ("caebd", "eacbd")
    assert ids(order=["-lr", "-optimizer"]) == "edbac"


@pytest.mark.parametrize(
    ("condition", "advice"),
    [("optimiser=sgd", "Did you mean `optimizer`"), ("loss<1", r"Try `last\(loss"), ("lr", "not a condition")],
)
def test_a_wrong_condition_is_explained(condition, advice):
    with pytest.raises(BadInputError, match=advice):
        ids(where=[condition])


def test_a_number_differs_by_its_value_and_a_missing_one_differs_too():
    assert differing(ROWS[:2]) == ["optimizer"]
    assert differing([row("a", seed=str(2**60), x=1), row("b", seed=2**60 + 1)]) == ["seed", "x"]


def test_roles_differ_key_by_key():
    jobs = [SimpleNamespace(spec={"roles": {"ps": {"replicas": 1, "resources": {"gpu": gpu}}}}) for gpu in (1, 2)]
    [found] = _between(*(_facts(job, JobInputs()) for job in jobs))
    assert (found.field, found.first, found.second) == ("roles.ps.resources.gpu", 1, 2)


def test_a_curves_csv_file_has_its_exact_numbers_and_its_names_as_text():
    values = [0.1, -1e-7, 1e300, 2 / 3, float("nan"), float("-inf")]
    names = {"run": "r", "job_id": "r", "job_name": '=a,"b"\n', "replica": "", "metric": "%{a}", "name": "a"}
    curve = Curve(**names, context={}, points=6, x=range(6), values=values)
    Curves(axis="step", items=[curve, curve.model_copy(update={"x": [], "values": []})]).to_csv(file := io.StringIO())
    _, *rows = csv.reader(io.StringIO(file.getvalue()))
    assert [row[:4] for row in rows] == [["r", '\'=a,"b"\n', "%{a}", str(step)] for step in range(6)]
    assert [*(float(row[4]) for row in rows[:4]), rows[4][4], rows[5][4]] == [*values[:4], "NaN", "-Infinity"]


@pytest.mark.parametrize("omits_same_x", [False, True])
def test_packed_curves_arrive_as_they_were(omits_same_x):
    axes, curves = [[0, 1], [0, 1], [0, 1], [0, 2], [0, 2, 3], [0, 1]], curve_replies.Curves()
    for number, x in enumerate(axes):
        curves.add({"run": "r"}, np.array(x, float), np.array(x, float) + number)
    packed = b"".join(curve_replies.as_packed(curves, "step", omits_same_x))
    assert len(packed.partition(b"\n")[2]) == 8 * (22 if omits_same_x else 26)
    arrived = [(curve.x, curve.values) for curve in Curves.unpack(packed).items]
    assert arrived == [(x, [each + number for each in x]) for number, x in enumerate(axes)]


def test_curves_that_are_fetched_in_parts_are_written_whole_and_in_order(tmp_path, monkeypatch):
    def curve(job, run, x):
        names = {"run": run, "job_id": job, "job_name": job, "replica": "", "metric": "loss", "name": "loss"}
        return Curve(**names, context={}, points=len(x), x=x, values=[-each for each in x])

    def fetch(jobs, *_, **__):
        asked.append(jobs)
        return Curves(axis="time", items=[each for each in stored if each.job_id in jobs])

    stored = [curve("a", "a", [1, 2]), curve("a", "a/2", [1, 2.5]), *(curve(job, job, [1, 2]) for job in "bcde")]
    summaries, asked = {"loss": MetricSummary(name="loss", context={}, last=0, min=0, max=0, step=2, points=2)}, []
    runs = [Run.model_construct(id=each.run, job_id=each.job_id, metrics=summaries) for each in stored]
    table, client = RunTable(runs=runs, total=6, differing=[]), SimpleNamespace(runs=SimpleNamespace(curves=fetch))
    monkeypatch.setattr(compare, "_POINTS_AT_ONCE", 3)
    compare._write_curves(client, table, [], "time", None, tmp_path / "curves.csv")
    _, *rows = csv.reader((tmp_path / "curves.csv").read_text().splitlines())
    assert sorted(asked) == [["a"], ["b", "c"], ["d", "e"]]
    assert rows == [[each.run, each.job_id, "loss", str(x), str(-x)] for each in stored for x in each.x]


def test_a_csv_file_is_replaced_whole_or_not_at_all(tmp_path):
    def rows():
        yield ["partial"]
        raise KeyboardInterrupt

    (earlier := tmp_path / "earlier.csv").write_text("earlier")
    earlier.chmod(0o600)
    (link := tmp_path / "link.csv").symlink_to(earlier)
    for file in (tmp_path / "new.csv", link):
        with pytest.raises(KeyboardInterrupt):
            write_csv(file, ["a"], rows())
    assert (sorted(tmp_path.iterdir()), earlier.read_text()) == ([earlier, link], "earlier")
    write_csv(link, ["a"], [[1]])
    assert (earlier.read_text(), earlier.stat().st_mode & 0o777, link.is_symlink()) == ("a\n1\n", 0o600, True)


def test_a_csv_file_may_be_an_open_descriptor(tmp_path):
    with (tmp_path / "redirected").open("w+") as file:
        write_csv(f"/dev/fd/{file.fileno()}", ["a"], [[1]])
        assert file.read() == "a\n1\n"


def test_text_in_a_csv_file_stays_text():
    cells = ["=cmd|' /C calc'!A0", "+a", "-2+3", " @x", "\t1", "-1e-3", 'a,"b"\nc', -2.5, -math.inf, math.nan, None]
    write_csv(file := io.StringIO(), ["=header"], [cells])
    header, written = csv.reader(io.StringIO(file.getvalue()))
    assert (header, written[:5]) == (["'=header"], [f"'{cell}" for cell in cells[:5]])
    assert written[5:] == ["-1e-3", 'a,"b"\nc', "-2.5", "-Infinity", "NaN", ""]


def curve(values, name="loss"):
    facts = {"run": "t", "job_id": "t", "job_name": name, "replica": "worker-0", "metric": name, "name": name}
    return Curve(**facts, context={}, points=len(values), x=range(len(values)), values=values)


@pytest.mark.parametrize("values", [[1], [2, 2], [math.nan], [1e308, math.inf, -1e308]])
def test_any_values_can_be_drawn_in_a_terminal(values):
    assert ("*" in "".join(chart([("*", curve(values))], 30))) == any(map(math.isfinite, values))


def test_a_picture_takes_names_as_text(tmp_path):
    Curves(axis="step", items=[curve([1, math.nan, 2], r"_$\broken{$")]).plot(tmp_path / "curves.svg")
    assert (tmp_path / "curves.svg").read_text().count(r"_$\broken{$") == 2


def test_characters_that_no_font_has_get_one_notice(tmp_path, caplog):
    Curves(axis="step", items=[curve([1, 2], "\U000f0001\U000f0002")]).plot(tmp_path / "curves.png")
    assert ["no font" in message for message in caplog.messages] == [True]


def test_a_list_of_runs_shows_what_it_is_sorted_by(capsys):
    loss = {"name": "loss", "context": {}, "last": 2, "min": 1, "max": 3, "step": 9, "points": 9}
    facts = dict.fromkeys(("id", "name", "source", "replica", "job_id", "job_name", "kind", "state", "owner"), "x")
    run = facts | {"project": "p", "created_at": 0, "hyperparameters": {"lr": 7}, "metrics": {"loss": loss}}
    print_runs(RunTable(runs=[run] * 5, total=5, differing=[]), queried=[*map(Order.parse, ("-max(loss)", "lr"))])
    heading, first = (line.split()[3:] for line in capsys.readouterr().out.splitlines()[:2])
    assert (heading, first) == (["lr", "max(loss)", "last(loss)"], ["7", "3", "2"])
