"""Jobs that are queued again at their queue's time limit."""

import pytest

import trainshed
from tests.harness import eventually

pytestmark = pytest.mark.needs("one_node")

REQUEUED = {"resumable": True, "on_time_limit": "requeue"}
SAVES_WHEN_TOLD = """
    import pathlib, signal, sys, time
    state = pathlib.Path("/output", sys.argv[1])
    turns = int(state.read_text()) if state.exists() else 0
    def save(*_):
        state.write_text(str(turns + 1))
        sys.exit()
    signal.signal(signal.SIGTERM, save)
    print("found", turns)
    time.sleep(600 * (turns < int(sys.argv[2])))
"""


def submit(jobs, file, turns, **keys):
    return jobs.submit_script(SAVES_WHEN_TOLD, command=f"python -S main.py {file} {turns}", **REQUEUED | keys)


@pytest.mark.parametrize("file", ["last.ckpt", "state.json"])
def test_a_long_job_takes_turns_with_those_that_came_after_it(client, jobs, new_queue, file):
    queue = new_queue(max_runtime="3s", quota={"cpu": 1}, paused=True)
    job, later = submit(jobs, file, 2, queue=queue), jobs.submit("true", queue=queue)
    client.queues.update(queue, {"paused": False})
    job = jobs.wait(job)
    assert jobs.printed(job) == ["found 0", "found 1", "found 2"]
    assert ([each.reason_code for each in job.attempts], job.retries) == (["time_limit", "time_limit", None], 0)
    assert jobs.wait(later).attempts[0].created_at < job.attempts[1].created_at
    assert any("back of the line" in entry.message for entry in client.jobs.timeline(job.id))


def test_its_own_limit_bounds_the_total(jobs, new_queue):
    job = jobs.wait(submit(jobs, "last.ckpt", 9, queue=new_queue(max_runtime="3s"), max_runtime="6s"))
    assert (job.state, job.reason_code, len(job.attempts)) == ("failed", "time_limit", 2)
    assert "its time limit of 6s" in job.reason


def test_a_job_that_saves_no_checkpoint_is_not_queued_for_ever(jobs, new_queue):
    job = jobs.run("date > /output/hparams.yaml; sleep 600", queue=new_queue(max_runtime="3s"), **REQUEUED)
    assert (job.state, job.reason_code, len(job.attempts)) == ("failed", "time_limit", 1)
    assert "saved no new checkpoint" in job.reason


def test_a_stop_in_the_grace_period_ends_the_job(client, jobs, new_queue, release):
    command = "trap 'echo told' TERM; echo 1 > /output/last.ckpt; until [ -e /cache/go ]; do sleep 0.1 || true; done"
    job = jobs.submit(command, queue=new_queue(max_runtime="3s"), stop_grace="10m", **REQUEUED)
    eventually(lambda: "told" in jobs.log(job))
    client.jobs.stop(job.id)
    release(job)
    assert (jobs.wait(job).state, len(jobs.wait(job).attempts)) == ("stopped", 1)


def test_a_job_that_failed_at_the_limit_can_ask_as_it_resumes(client, jobs, new_queue):
    job = jobs.wait(submit(jobs, "last.ckpt", 1, queue=new_queue(max_runtime="3s"), on_time_limit="fail"))
    with pytest.raises(trainshed.BadInputError, match="Resume it with `on_time_limit: requeue`"):
        client.jobs.resume(job.id)
    client.jobs.resume(job.id, overrides={"on_time_limit": "requeue"})
    assert jobs.printed(jobs.wait(job)) == ["found 0", "found 1"]
    assert "on_time_limit: requeue" in client.jobs.export(job.id)
    with pytest.raises(trainshed.BadInputError, match="on_time_limit: The job would start afresh each time"):
        client.jobs.clone(job.id, overrides={"resumable": False})
