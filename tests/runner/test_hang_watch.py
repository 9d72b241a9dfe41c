"""The job file's `watch`, and the clock of a hang."""

import psutil
import pytest

from trainshed_proto.documents import parse_overrides
from trainshed_proto.errors import BadInputError
from trainshed_proto.launch import Allocation, Launch, ReplicaId
from trainshed_proto.spec import JobSpec
from trainshed_proto.validation import validate
from trainshed_runner.watches.observer import Observer


def spec(*settings):
    return validate(JobSpec, {"command": "true", **parse_overrides([f"watch.{each}" for each in settings])})


def test_true_means_the_default_time():
    assert spec("hang=true", "processes=true").to_document()["watch"] == {
        "hang": "30m",
        "processes": "60m",
        "diagnose": False,
    }
    assert spec("hang=false", "diagnose=true").to_document()["watch"] == {"diagnose": True}


@pytest.mark.parametrize(("setting", "advice"), [("hang=0", "`false`"), ("hang=soon", "30m"), ("hnag=1m", "hang")])
def test_a_bad_watch_says_how_to_mend_it(setting, advice):
    with pytest.raises(BadInputError, match=advice):
        spec(setting)


def test_only_watched_time_without_progress_counts(tmp_path):
    job = {"now": 0, "log": 0, "frozen": False}
    launch = Launch(
        replica=ReplicaId(job_id="t", attempt=1),
        owner="me",
        spec=spec("hang=30m"),
        allocation=Allocation(cpu=1, memory=1),
    )
    observer = Observer(launch, tmp_path, lambda: job["log"], lambda: job["frozen"], lambda: job["now"])

    def quiet_after(*gaps):
        for gap in gaps:
            job["now"] += gap
            seconds = observer.observe().quiet_seconds
        return seconds

    with observer.accompany(psutil.Process()):
        assert quiet_after(30, 30, 30, 30) == 60
        assert quiet_after(86400) == 120  # it was suspended for a day
        job["frozen"] = True  # Ray's head is down, and the bridge still reaches the runner
        assert quiet_after(30, 30) == 120
        job["frozen"] = False
        (tmp_path / ".aim").mkdir()
        (tmp_path / ".aim/load").touch()
        assert quiet_after(30) == 150
        for progress in (lambda: job.update(log=1), (tmp_path / "a").touch, (tmp_path / "a").unlink):
            assert quiet_after(30, 30) > 0
            progress()
            assert quiet_after(30) == 0
