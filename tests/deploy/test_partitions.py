"""Nodes that lose touch with their Ray head."""

import signal

import psutil
import pytest

from tests.harness import eventually
from trainshed_shared.processes import children_of, descendants_of, is_alive, send_signal

pytestmark = pytest.mark.needs("hub")

JOINED = {"labels": {"place": "joined"}}
# Every copy notes each of its steps in a file that all the machines share.
COUNT = """
    import os, time
    attempt = os.environ["TRAINSHED_ATTEMPT"]
    print("attempt", attempt, "found", os.listdir("/output"), flush=True)
    open("/output/checkpoint", "w").write(attempt)
    os.system("trainshed-save")
    print("saved", attempt, flush=True)
    while not os.path.exists(f"/mnt/shared/end-{attempt}"):
        open("/mnt/shared/steps", "a").write(attempt)
        time.sleep(0.02)
"""


@pytest.fixture
def shared(client, tmp_path, name):
    (folder := tmp_path / "shared").mkdir()
    folder.chmod(0o777)
    client.storages.add(name, folder=folder)
    return folder


@pytest.fixture
def counting(pair, jobs, shared, name):
    """A job that would be retried, the machine that it runs on, and its script's process."""
    job = jobs.submit_script(
        COUNT,
        resources=JOINED,
        resumable=True,
        retry={"max": 1, "when": ["node_lost"]},
        mounts={"/mnt/shared": {"storage": name, "read_only": False}},
        output={"storage": name, "path": "results"},
    )
    jobs.await_line(job, "saved 1")
    node = jobs.client.jobs.get(job.id).attempts[0].replicas[0].node
    machine = next(each for each in pair if each.name == node)
    script = next(each for each in machine.processes() if each.cmdline() == ["python", "main.py"])
    return job, machine, script


def test_a_node_that_is_cut_off_freezes_its_job_first_and_overwrites_nothing(counting, shared, jobs, client, tmp_path):
    job, machine, script = counting
    machine.unplug()
    try:
        jobs.await_line(job, "saved 2")
        assert script.status() == psutil.STATUS_STOPPED
        (shared / "end-2").touch()
        assert "attempt 2 found ['checkpoint']" in jobs.printed(jobs.wait(job))
        [leftover] = machine.disk.glob(f"home/node/jobs/replicas/{job.id}.1.*")
        (leftover / "output/checkpoint").write_text("stale")
    finally:
        machine.plug_in()
    eventually(lambda: not is_alive(script))
    eventually(lambda: client.nodes.get(machine.name).ready and not leftover.exists(), timeout=150)
    assert "21" not in (shared / "steps").read_text()
    assert [file.read_text() for file in client.jobs.download(job.id, tmp_path / "got")] == ["2"]
    assert (shared / "results" / job.id / "output/checkpoint").read_text() == "2"
    assert [attempt.reason_code for attempt in client.jobs.get(job.id).attempts] == ["node_lost", None]


@pytest.mark.slow
def test_a_job_outlasts_its_bridge_and_carries_on_when_its_head_restarts(counting, shared, stack, jobs):
    job, _, script = counting
    bridge, head = stack.process("bridge"), stack.process("ray-head")
    send_signal([bridge, *descendants_of(bridge)], signal.SIGSTOP)
    steps = (shared / "steps").stat().st_size
    eventually(lambda: (shared / "steps").stat().st_size > steps + 500)  # longer than a lease

    send_signal([head, *children_of(head)], signal.SIGSTOP)
    eventually(lambda: script.status() == psutil.STATUS_STOPPED)
    head.kill()
    (shared / "end-1").touch()
    ended = jobs.wait(job)
    assert (ended.state, len(ended.attempts)) == ("succeeded", 1)
    assert any("frozen for" in entry.message for entry in jobs.client.jobs.timeline(job.id))
