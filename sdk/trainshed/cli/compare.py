"""`trainshed compare`"""

import sys
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TextIO

import typer

from trainshed.cli.charts import CHARTED_POINTS, MOST_RUNS, print_charts
from trainshed.cli.common import AsJson, Tags, connect, group
from trainshed.cli.completion import job_names
from trainshed.cli.output import print_json, say
from trainshed.cli.run_tables import print_differences, print_runs
from trainshed.cli.tensors import print_tensors

if TYPE_CHECKING:
    from trainshed import Client, Curves, RunTable
    from trainshed_proto.runs import Axis, Curve, Run

app = group()

Metrics = Annotated[list[str] | None, typer.Option("--metric", "-m", metavar="NAME", help="Only this. Repeatable.")]
Picture = Annotated[Path | None, typer.Option("--plot", metavar="FILE", help="Draw the curves, as PNG, SVG or PDF.")]
Points = Annotated[int | None, typer.Option(min=0, help="At most this many of each curve. 0 gives all.")]

DRAWN_POINTS = 1000
_DRAWN_METRICS = 6
_POINTS_AT_ONCE, _REQUESTS_AHEAD = 250_000, 2


@app.command()
def compare(
    job_ids: Annotated[
        list[str] | None, typer.Argument(metavar="JOB", help="Else all jobs that match.", autocompletion=job_names)
    ] = None,
    project: Annotated[str | None, typer.Option(help="Only this project's.")] = None,
    kind: Annotated[Literal["training", "evaluation", "debug"] | None, typer.Option(help="Only this kind.")] = None,
    sweep: Annotated[str | None, typer.Option(metavar="ID", help="Only this sweep's.")] = None,
    tags: Tags = None,
    where: Annotated[list[str] | None, typer.Option(help="Like 'lr<0.01' or 'min(loss)<0.2'. Repeatable.")] = None,
    sort: Annotated[list[str] | None, typer.Option(help="Like lr, 'min(loss)' or '-max(accuracy)'.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="At most this many runs. Else 50, or in files, all.")] = None,
    metrics: Metrics = None,
    axis: Annotated[Literal["step", "epoch", "time"], typer.Option(help="What curves are drawn over.")] = "step",
    points: Points = None,
    draw: Annotated[bool, typer.Option("--curves/--no-curves", help="Whether to show curves.")] = True,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the table. `-` is standard output.")] = None,
    curves_csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the points, one to a row.")] = None,
    picture: Picture = None,
    tensors: Annotated[bool, typer.Option("--tensors", help="Compare two jobs' tensor dumps.")] = False,
    rank: Annotated[int | None, typer.Option(min=0, help="Whose tensors. Else the first rank's.")] = None,
    rtol: Annotated[float | None, typer.Option(min=0, help="A tensor's norm error that is close. Else 0.01.")] = None,
    atol: Annotated[float | None, typer.Option(min=0, help="A tensor's error that is always close. Else 1e-7.")] = None,
    attempts: Annotated[
        tuple[int, int] | None, typer.Option(metavar="N M", help="Whose tensors. Else each job's earliest with a dump.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Compare jobs: their hyperparameters, metrics and curves, and what else differed."""
    from trainshed_proto.errors import BadInputError
    from trainshed_proto.run_queries import Condition, Order

    if tensors:
        for_runs = (project, kind, sweep, tags, where, sort, limit, metrics, points, csv, curves_csv, picture)
        if not job_ids or len(job_ids) != 2 or any(for_runs):
            raise BadInputError("--tensors takes two jobs, and only --rank, --rtol, --atol, --attempts and --json.")
        comparison = connect().runs.compare_tensors(*job_ids, rank=rank, rtol=rtol, atol=atol, attempts=attempts)
        return print_json(comparison) if as_json else print_tensors(comparison)
    if any(each is not None for each in (rank, rtol, atol, attempts)):
        raise BadInputError("--rank, --rtol, --atol and --attempts need --tensors.")
    client, ids, wanted = connect(), list(dict.fromkeys(job_ids or [])), metrics or []
    limit = limit or (None if ids or csv or curves_csv or as_json else 50)
    conditions, order = [*map(Condition.parse, where or ())], [*map(Order.parse, sort or ())]
    table = client.runs.table(
        ids, project=project, kind=kind, sweep=sweep, tags=tags or (), where=conditions, order=order, limit=limit
    )
    _check_metrics(table, wanted)
    size = DRAWN_POINTS if points is None else points
    if csv:
        _narrowed(table, wanted).to_csv(destination(csv))
    if curves_csv:
        _write_curves(client, table, wanted, axis, points, curves_csv)
    if picture:
        _curves(client, table, wanted, axis, size).plot(picture)
    if Path("-") in (csv, curves_csv):
        return None
    draw = draw and bool(ids or wanted or len(table.runs) <= MOST_RUNS)
    differences = client.runs.differences(*ids) if len(ids) == 2 else None
    if as_json:
        curves = _curves(client, table, wanted, axis, size).items if draw else []
        return print_json({**dict(table), "axis": axis, "curves": curves, "differences": differences})
    if not table.runs:
        return say("No run matches.")
    print_runs(table, wanted, [*order, *conditions])
    if differences is not None:
        print()
        print_differences(differences)
    if draw:
        _draw(client, table, wanted, axis, CHARTED_POINTS if points is None else points)
    return None


def destination(path: Path) -> Path | TextIO:
    return sys.stdout if path == Path("-") else path


def _check_metrics(table: "RunTable", wanted: list[str]) -> None:
    from trainshed_proto.errors import BadInputError, did_you_mean

    known = {name for run in table.runs for key, summary in run.metrics.items() for name in (key, summary.name)}
    for name in wanted if table.runs else ():
        if name not in known:
            raise BadInputError(f"None of these runs has the metric `{name}`.{did_you_mean(name, known)}")


def _narrowed(table: "RunTable", wanted: list[str]) -> "RunTable":
    """The table with only the wanted metrics, or with all if none is named."""
    runs = []
    for run in table.runs:
        metrics = {key: each for key, each in run.metrics.items() if not wanted or {key, each.name} & {*wanted}}
        runs.append(run.model_copy(update={"metrics": metrics}))
    return table.model_copy(update={"runs": runs})


def _draw(client: "Client", table: "RunTable", wanted: list[str], axis: "Axis", size: int) -> None:
    with_curves = [
        run for run in _narrowed(table, wanted).runs if any(each.step is not None for each in run.metrics.values())
    ]
    table = table.model_copy(update={"runs": with_curves[:MOST_RUNS]})
    keys = list({key: None for run in table.runs for key, summary in run.metrics.items() if summary.points > 1})
    if keys or (wanted and with_curves):
        curves = _curves(client, table, wanted or keys[:_DRAWN_METRICS], axis, size)
        print_charts(curves)
        if len(with_curves) > MOST_RUNS:
            say(f"Only the first {MOST_RUNS} of {len(with_curves)} runs are drawn. --plot draws all.")
        if not curves.items and axis == "epoch":
            say("These runs tracked no epochs.")
        elif not wanted and len(keys) > _DRAWN_METRICS:
            say(f"{len(keys) - _DRAWN_METRICS} more metrics have curves. Choose them with --metric.")


def _write_curves(
    client: "Client", table: "RunTable", wanted: list[str], axis: "Axis", points: int | None, path: Path
) -> None:
    """A few jobs at a time, so that the server reads the next while these are written, and memory stays small."""
    from concurrent.futures import ThreadPoolExecutor

    from trainshed._runs.curves import write_curves

    threads = ThreadPoolExecutor(_REQUESTS_AHEAD)
    parts = (table.model_copy(update={"runs": runs}) for runs in _batches(_narrowed(table, wanted).runs, points))
    requests = (threads.submit(_curves, client, part, wanted, axis, points) for part in parts)
    ahead = deque(islice(requests, _REQUESTS_AHEAD))

    def curves() -> Iterator["Curve"]:
        while ahead:
            arrived = ahead.popleft().result()
            ahead.extend(islice(requests, 1))
            yield from arrived.items

    write_curves(destination(path), axis, curves())


def _batches(runs: list["Run"], points: int | None) -> Iterator[list["Run"]]:
    """The runs of one job stay together, since its curves come in one reply."""
    by_job: dict[str, list[Run]] = {}
    for run in runs:
        by_job.setdefault(run.job_id, []).append(run)
    batch: list[Run] = []
    size = 0
    for own in by_job.values():
        if size >= _POINTS_AT_ONCE:
            yield batch
            batch, size = [], 0
        batch += own
        size += sum(min(each.points, points or each.points) for run in own for each in run.metrics.values())
    yield batch


def _curves(client: "Client", table: "RunTable", wanted: list[str], axis: "Axis", points: int | None) -> "Curves":
    """The curves of the table's runs alone, since a condition may have kept only some of a job's runs."""
    jobs, runs = list({run.job_id: None for run in table.runs}), {run.id for run in table.runs}
    found = client.runs.curves(jobs, wanted, axis=axis, points=points)
    return found.model_copy(update={"items": [curve for curve in found.items if curve.run in runs]})
