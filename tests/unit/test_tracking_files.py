"""What goes into a job, and how the runner reads what comes out."""

import ast
import json
import os
import struct
import subprocess
import sys

import psutil
import pytest
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary

from tests.harness import REPOSITORY
from trainshed_proto.launch import Allocation, ReplicaId
from trainshed_proto.points import RECORD, RECORD_BYTES, PointsRecord
from trainshed_runner.core.devices.model import Reading
from trainshed_runner.core.host import Host
from trainshed_runner.tracking.aim_report import AimReport
from trainshed_runner.tracking.batch import Batch
from trainshed_runner.tracking.recorder import Recorder
from trainshed_runner.tracking.resources import ResourceSampler
from trainshed_runner.tracking.tensorboard import EventFiles

IN_JOB = REPOSITORY / "launch/trainshed_launch/tracking/in_job"


def stored(batch):
    """The points as the metrics service will read them."""
    records = [RECORD.validate_json(record.model_dump_json()) for record in batch.records(None)]
    return {(each.name, *each.context.values()): each.values for each in records if isinstance(each, PointsRecord)}


def read_all(reader):
    batch = Batch()
    while reader.read(batch):
        pass
    return stored(batch)


def python(script, *path):
    variables = {"PYTHONPATH": ":".join(map(str, path)), "PYTHONDONTWRITEBYTECODE": "1"}
    result = subprocess.run([sys.executable, "-c", script], env=variables, capture_output=True, text=True, check=True)
    return result.stdout + result.stderr


@pytest.mark.parametrize("file", sorted(IN_JOB.rglob("*.py")), ids=lambda file: file.name)
def test_what_goes_into_jobs_has_the_syntax_of_python_3_6(file):
    ast.parse(file.read_text(), feature_version=(3, 6))


def test_the_hook_imports_nothing_until_aim_is():
    script = "import sys; print(sorted({*sys.modules} - {'sitecustomize'}))"
    assert python(script, IN_JOB) == python(script)


def test_a_users_own_sitecustomize_and_aim_module_still_load(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("OWNER = 'user'")
    (tmp_path / "aim.py").write_text("TARGET = 1")
    script = "import sys, sitecustomize, aim; print(sitecustomize.OWNER, aim.TARGET, sys.path[1])"
    assert python(script, IN_JOB, tmp_path) == f"user 1 {IN_JOB}\n"


def test_the_telemetry_of_an_older_aim_is_off_before_it_is_first_used(tmp_path):
    (tmp_path / "aim/utils").mkdir(parents=True)
    (tmp_path / "aim/__init__.py").write_text("from aim.utils.tracking import analytics; print(analytics.dev_mode)")
    (tmp_path / "aim/utils/tracking.py").write_text("class analytics: dev_mode = False")
    assert python("import aim", IN_JOB, tmp_path) == "True\n"


def point(value, step=0):
    return json.dumps(["run", {}, step, False, None, 1.0, {"loss": value}]) + "\n"


def test_a_report_is_read_around_damage_and_a_half_line_waits(tmp_path):
    reader, damage = (
        AimReport(tmp_path),
        ["nonsense\n", "x" * 2 * RECORD_BYTES + "\n", point(9, step=2**70), "[" * 9999],
    )
    with (tmp_path / "aim-report").open("w", buffering=1) as file:
        file.write(point(1) + "".join(damage) + "\n" + point(float("inf")) + point(3)[:20])
        assert read_all(reader) == {("loss",): [1, float("inf")]}
        file.write(point(3)[20:])
        assert read_all(reader) == {("loss",): [3]}


def test_a_report_that_is_a_link_or_a_pipe_is_not_read(tmp_path):
    (tmp_path / "elsewhere").write_text(point(1))
    (tmp_path / "aim-report").symlink_to(tmp_path / "elsewhere")
    assert read_all(AimReport(tmp_path)) == {}
    (tmp_path / "aim-report").unlink()
    os.mkfifo(tmp_path / "aim-report")
    assert read_all(AimReport(tmp_path)) == {}


def test_a_dead_runners_successor_stores_what_was_left(tmp_path):
    class Store(dict):
        put = dict.__setitem__

    (tmp_path / "run").mkdir()
    (tmp_path / "run/aim-report").write_text('{"run": "run"}\n' + point(1))
    (tmp_path / "points").write_text('{"type": "poi')
    store, notices = Store(), []
    recorder = Recorder(tmp_path, ReplicaId(job_id="job", attempt=1), Host(None), store, notices.append)
    recorder.finish(lambda step: step())
    recorder.spool.close()
    _, run, points = store["jobs/job/1/worker-0/points/0000000000"].splitlines()
    assert (RECORD.validate_json(run).run, RECORD.validate_json(points).values, notices) == ("run", [1], [])


def test_a_tracked_point_counts_as_progress_before_it_is_read(tmp_path):
    (tmp_path / "run").mkdir()
    recorder = Recorder(tmp_path, ReplicaId(job_id="job", attempt=1), Host(None), None, print)
    before = recorder.progress()
    assert recorder.progress() == before
    (tmp_path / "run/aim-report").write_text(point(1))
    assert recorder.progress() != before
    recorder.spool.close()


def framed(data):
    return struct.pack("<QI", len(data), 0) + data + bytes(4)


def event(value):
    summary = Summary(value=[Summary.Value(tag="loss", simple_value=value)])
    return framed(Event(wall_time=1, summary=summary).SerializeToString())


def test_event_files_are_followed_past_what_was_restored_damaged_or_large(tmp_path):
    file = tmp_path / "events.out.tfevents.1"
    file.write_bytes(event(9) + event(0.1) + framed(b"\xff" * 9) + framed(bytes(3_000_000)) + event(2) + event(3)[:15])
    reader = EventFiles(tmp_path, {file.name: len(event(9))})
    assert read_all(reader) == {("loss",): [0.1, 2]}
    file.write_bytes(file.read_bytes() + event(3)[15:])
    assert read_all(reader) == {("loss",): [3]}


def test_folders_become_contexts_that_compare_across_jobs(tmp_path):
    folders = ["logs/20260101-120000/train", "runs/Jan01_12-00-00_a", "runs/Jan01_12-00-09_a", "lr_0.0001"]
    for number, folder in enumerate(folders):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "events.out.tfevents.1").write_bytes(event(number))
    (reader := EventFiles(tmp_path, {})).search()
    expected = {("loss", "train"): [0], ("loss",): [1], ("loss", folders[2]): [2], ("loss", "lr_0.0001"): [3]}
    assert read_all(reader) == expected


def test_each_device_gets_curves_of_what_its_driver_tells():
    class TwoCards:
        def given(self, allocation):
            return allocation.npus

        def read(self, devices):
            return [Reading(load=80, memory_used=5), Reading(load=None, memory_used=7)]

    with subprocess.Popen(["cat"], stdin=subprocess.PIPE):
        sample = stored(
            ResourceSampler(psutil.Process(), TwoCards(), Allocation(cpu=1, memory=1, npus=[4, 5])).sample()
        )
    assert sample.pop(("cpu",))[0] > 0 < sample.pop(("memory",))[0]
    assert sample == {("npu_load", "0"): [80], ("npu_memory", "0"): [5], ("npu_memory", "1"): [7]}
