"""After a retry or a resume, a curve holds only the points that led to the job's weights."""

import csv
import io

import pytest

from tests.metrics.test_tracking import EVENT_WRITER, curves_of

pytestmark = pytest.mark.needs("one_node")


def test_points_past_the_checkpoint_go_in_every_metric(client, jobs):
    script = """
        import os, subprocess, sys
        from aim import Run

        first, run = os.environ["TRAINSHED_ATTEMPT"] == "1", Run()
        for step in range(9) if first else range(5, 11):
            run.track(1 / (step + 1), name="loss", step=step)
            if step in ((2, 8) if first else (10,)):
                run.track(0.99 if step == 8 else 0.6, name="acc", step=step)
            if first and step == 4:
                with open("/output/checkpoint", "w") as file:
                    file.write("5")
                subprocess.run(["trainshed-save"], check=True)
                run.track(0.5, name="f1", step=step)
            if step == 7 and first:
                run.track(1, name="once", step=step)
        sys.exit(first)
    """
    job = jobs.run_script(script, resumable=True, retry=1)
    jobs.printed(job)
    losses = {step: 1 / (step + 1) for step in range(11)}
    expected = {("", "loss"): losses, ("", "acc"): {2: 0.6, 10: 0.6}, ("", "f1"): {4: 0.5}}
    table = client.runs.table([job.id])
    assert curves_of(client, job) == expected
    summaries = {key: (each.max, each.points) for key, each in table.runs[0].metrics.items()}
    assert summaries == {"loss": (1, 11), "acc": (0.6, 2), "f1": (0.5, 1)}
    client.runs.reindex([job.id])
    assert (curves_of(client, job), client.runs.table([job.id])) == (expected, table)


def test_a_retry_that_starts_afresh_and_tracks_nothing_shows_nothing(client, jobs):
    script = """
    import os

    if os.environ["TRAINSHED_ATTEMPT"] == "1":
        add_scalar(EventFileWriter("runs"), "acc", 0.99, 1)
        exit(1)
    """
    job = jobs.run_script(EVENT_WRITER + script, retry=1)
    jobs.printed(job)
    assert (curves_of(client, job), [run.metrics for run in client.runs.table([job.id]).runs]) == ({}, [{}])


def test_a_fold_goes_on_in_a_new_folder(stack, jobs):
    script = """
    import json, os

    fold, start = json.load(open("/output/last.json")) if os.path.exists("/output/last.json") else (0, 0)
    os.makedirs("/output/lightning_logs", exist_ok=True)
    for fold in range(fold, 2):
        writer = EventFileWriter(f"/output/lightning_logs/version_{len(os.listdir('/output/lightning_logs'))}")
        add_scalar(writer, "hp_metric", -1, 0)
        for step in range(start, 6):
            if (fold, step, start) == (1, 3, 0):
                with open("/output/last.json", "w") as file:
                    json.dump([fold, step], file)
                os.system("trainshed-save")
                exit(1)
            add_scalar(writer, "val_loss", [0.1, 0.9][fold], step)
    """
    job = jobs.run_script(EVENT_WRITER + script, resumable=True, retry=1)
    printed = stack.cli("compare", job.id, "--metric", "val_loss", "--curves-csv", "-").stdout
    points = [(row["run"], row["step"], row["value"]) for row in csv.DictReader(io.StringIO(printed))]
    folds = {job.id: "0.1", f"{job.id}/2": "0.9"}
    assert points == [(run, str(step), value) for run, value in folds.items() for step in range(6)]


def test_event_files_beside_the_code_are_followed_and_their_purge_marker_counts(client, jobs):
    script = """
    from tensorboard.compat.proto.event_pb2 import SessionLog

    writer = EventFileWriter("outputs/2026-01-01/12-00-00")
    for step in range(6):
        add_scalar(writer, "loss", 1, step)
    add_scalar(writer, "acc", 0.99, 5)
    writer = EventFileWriter("outputs/2026-01-01/12-00-00")
    writer.add_event(Event(wall_time=time.time(), step=3, session_log=SessionLog(status=SessionLog.START)))
    add_scalar(writer, "loss", 2, 3)
    """
    job = jobs.run_script(EVENT_WRITER + script)
    assert curves_of(client, job) == {("", "loss"): {0: 1, 1: 1, 2: 1, 3: 2}}, jobs.log(job)
    assert list(client.runs.table([job.id]).runs[0].metrics) == ["loss"]
