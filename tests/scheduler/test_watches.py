"""Hangs, lost processes and their reports, on two nodes."""

import json

import pytest

import trainshed
from tests.events import first_event
from tests.harness import eventually

pytestmark = pytest.mark.needs("three_nodes")

RANK_1_IS_STUCK = """
    import os, threading, time
    def chatter():
        while not ready.wait(0.2):
            print("starting")
    ready = threading.Event()
    threading.Thread(target=chatter).start()
    import torch.distributed as dist
    def read_batch():
        time.sleep(600)
    dist.init_process_group("gloo")
    ready.set()
    if dist.get_rank() == 1:
        read_batch()
    dist.barrier()
"""
LOSES_A_RANK = """
    import multiprocessing, os, subprocess, sys, time
    if os.environ["TRAINSHED_ATTEMPT"] == "2":
        sys.exit()
    rank = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"], env=os.environ | {"RANK": "7"})
    for epoch in range(600):
        with multiprocessing.Pool(2) as workers:
            workers.map(time.sleep, [2.5 if epoch == 0 else 0.4] * 2)
        print("epoch", epoch)
        if os.path.exists("/cache/go"):
            rank.kill()
"""


def alerts(client, job):
    return client.jobs.get(job.id).alerts


def test_a_hang_of_two_replicas_names_the_rank_that_differs_and_only_reports(stack, client, jobs, new_user):
    keys = {"framework": "pytorch", "replicas": 2, "resources": {"cpu": 3}, "watch": {"hang": "2s"}, "retry": 1}
    job = jobs.submit_script(RANK_1_IS_STUCK, **keys)
    alert = eventually(lambda: [each for each in alerts(client, job) if "in barrier" in each.message], 120)[0]
    assert "Rank 1 (worker-1) differs: at read_batch (/code/main.py:10). The other is at <module>" in alert.message
    assert ("alert", alert.message) in [(entry.type, entry.message) for entry in client.jobs.timeline(job.id)]
    stacks = next(client.jobs.stacks(job.id))
    assert [(each.replica, each.differs) for each in stacks.processes] == [("worker-0", False), ("worker-1", True)]
    assert "DIFFERS\n  Thread MainThread\n    <module> (/code/main.py:14)" in stack.cli("job", "stacks", job.id).stdout
    assert "running (hang)" in stack.cli("job", "list").stdout
    fresh = json.loads(stack.cli("job", "stacks", job.id, "--now", "--json").stdout)
    assert (fresh["cause"], fresh["summary"]) == ("request", stacks.summary)
    with stack.client(new_user()[1]) as other, pytest.raises(trainshed.ForbiddenError):
        other.jobs.take_stacks(job.id)
    client.jobs.stop(job.id)
    assert (jobs.wait(job).state, len(list(client.jobs.stacks(job.id))) >= 2) == ("stopped", True)
    with pytest.raises(trainshed.ConflictError):
        client.jobs.take_stacks(job.id)


def test_one_replicas_lines_or_outputs_are_progress_for_all_and_a_hang_can_pass(client, jobs, release):
    command = """
        [ "$TRAINSHED_RANK" = 0 ] || exec sleep 600
        for step in $(seq 24); do {}; sleep 0.25; done
        echo resting; until [ -e /cache/go ]; do sleep 0.1; done
        while echo again; do sleep 0.1; done
    """
    keys = {"framework": "custom", "replicas": 2, "watch": {"hang": "3s"}}
    both = [jobs.submit(command.format(work), **keys) for work in ("echo $step", "echo $step > /output/step")]
    for job in both:
        [alert] = eventually(lambda job=job: alerts(client, job))
        [rested] = (line.time for line in client.logs.read(job.id) if line.text == "resting")
        assert (alert.raised_at - rested).total_seconds() >= 2.9
    release(both[0])
    eventually(lambda: alerts(client, both[0])[0].cleared_at)


@pytest.mark.slow
def test_tracked_points_are_progress_and_aims_own_figures_are_not(client, jobs):
    script = """
        import threading, time
        def chatter():
            while not ready.wait(0.2):
                print("starting")
        ready = threading.Event()
        threading.Thread(target=chatter).start()
        from aim import Run
        run = Run(repo="/output", system_tracking_interval=0.5)
        ready.set()
        for step in range(24):
            run.track(step, name="loss")
            time.sleep(0.25)
        print("stuck")
        time.sleep(600)
    """
    job = jobs.submit_script(script, watch={"hang": "3s"})
    jobs.await_line(job, "stuck")
    [stuck_at] = (line.time for line in client.logs.read(job.id) if line.text == "stuck")
    assert eventually(lambda: alerts(client, job))[0].raised_at > stuck_at


def test_a_hang_that_retry_lists_ends_the_attempt_and_is_diagnosed(stack, client, jobs):
    keys = {"framework": "custom", "replicas": 2, "resources": {"cpu": 3}, "watch": {"hang": "1s", "diagnose": True}}
    job = jobs.run("sleep 600", retry={"max": 1, "when": ["hang"]}, **keys)
    assert (job.state, [attempt.reason_code for attempt in job.attempts]) == ("failed", ["hang", "hang"])
    assert [(alert.kind, alert.attempt) for alert in job.alerts] == [("hang", 1), ("hang", 2)]
    assert first_event(stack, "job.hung", job.id)["message"] == job.alerts[0].message
    second, first = client.jobs.diagnoses(job.id)
    assert (first.attempt, first.passed, second.attempt, second.cordoned) == (1, True, 2, [])
    made = [(check.node, check.subject or check.kind) for check in first.checks]
    assert made == [("a", "disk"), ("a", "memory"), ("a", "b"), ("b", "disk"), ("b", "memory"), ("b", "a")]


def test_a_lost_process_is_reported_or_retried_and_passing_workers_and_shells_are_not(stack, client, jobs, release):
    keys = {"watch": {"processes": "2s"}}
    reported = jobs.submit_script(LOSES_A_RANK, **keys)
    retried = jobs.submit_script(LOSES_A_RANK, retry={"when": "process_lost"}, **keys)
    jobs.await_line(retried, "epoch 0")
    client.shells.run(retried.id, ["python", "-c", "import time; time.sleep(3)"])
    epoch = len(jobs.log(retried)) + 8  # by which its end would have been reported
    for job in (reported, retried):
        jobs.await_line(job, f"epoch {epoch}")
        assert alerts(client, job) == []
        release(job)
    [alert] = eventually(lambda: alerts(client, reported))
    assert (alert.kind, alert.message) == (
        "process_lost",
        first_event(stack, "job.process_lost", reported.id)["message"],
    )
    assert alert.message.startswith("Replica worker-0 has lost a Python process (pid ")
    assert alert.message.endswith(", rank 7).")
    assert [attempt.reason_code for attempt in jobs.wait(retried).attempts] == ["process_lost", None]
    assert client.jobs.get(reported.id).state == "running"


def test_a_common_failure_is_explained_without_a_diagnosis(client, jobs):
    job = jobs.run("python -c 'import absent_module'")
    assert job.reason.startswith("The command exited with code 1. The Python module `absent_module` is missing.")
    assert list(client.jobs.diagnoses(job.id)) == []
