"""Limits as a member meets them: each ends only the job at fault, names itself, and keeps the outputs."""

import pytest

import trainshed
from tests.harness import eventually

pytestmark = pytest.mark.needs("one_node")

KEEP = "echo kept > $TRAINSHED_OUTPUT_DIR/result"
DEAF = f"{KEEP}; trap 'echo asked' TERM; echo started; while :; do sleep 0.1 || true; done"


def kept(client, job, folder):
    client.jobs.download(job.id, folder / job.id)
    return (folder / job.id / "result").read_text() == "kept\n"


def test_disk_and_processes_end_only_the_job_at_fault(client, jobs, new_queue, release, tmp_path):
    small = {"queue": new_queue(max_processes=64), "resources": {"cpu": 0.5, "disk": "16Mi"}}
    neighbour = jobs.submit("echo started; until [ -e /cache/go ]; do sleep 0.1; done", **small)
    jobs.await_line(neighbour, "started")
    spread = "for to in /tmp /cache ~/.cache; do head -c 5M /dev/zero > $to/$RANDOM; done"
    writer = jobs.run(f"{KEEP}; sleep 1; {spread}; exec 5> x; rm x; head -c 5M /dev/zero >&5; sleep 600", **small)
    assert (writer.reason_code, "past its 16 MiB" in writer.reason) == (
        "disk_limit",
        True,
    )
    forker = jobs.run(f"{KEEP}; for _ in $(seq 200); do sleep 600 & done; wait", **small)
    assert (forker.reason_code, "limit of 64 processes" in forker.reason) == ("process_limit", True)
    assert kept(client, writer, tmp_path)
    assert kept(client, forker, tmp_path)
    release(neighbour, "go")
    assert jobs.wait(neighbour).state == "succeeded"


def test_a_log_past_its_size_keeps_its_start_and_its_end(jobs, new_queue):
    job = jobs.run("seq -f %07990g 4000", queue=new_queue(max_log_size="16Mi"))
    lines = jobs.printed(job)
    notes = [line for line in lines if line.startswith("[trainshed]")]
    numbers = [int(line[-9:]) for line in lines if line not in notes]
    assert notes == [f"[trainshed] Dropped {4000 - len(numbers):,} lines here: the log is past 16 MiB, its limit."]
    assert numbers[:2090] == list(range(1, 2091))
    assert numbers[-15:] == list(range(3986, 4001))


def test_a_queue_cuts_the_grace_of_a_waiting_job(client, jobs, new_queue):
    job = jobs.submit(DEAF, queue=(queue := new_queue(paused=True)), stop_grace="3650d")
    client.queues.update(queue, {"max_stop_grace": "1s", "paused": False})
    jobs.await_line(job, "started")
    client.jobs.stop(job.id)
    assert jobs.wait(job).state == "stopped"
    told = " ".join(entry.message for entry in client.jobs.timeline(job.id))
    assert "Its queue cuts its `stop_grace` to 1s." in told
    assert "The command has 1s to exit." in told


@pytest.mark.parametrize("how", ["force", "a lower ceiling"])
def test_a_grace_period_that_has_begun_can_be_ended(stack, client, jobs, new_queue, tmp_path, how):
    job = jobs.submit(DEAF, queue=(queue := new_queue()), stop_grace="3650d")
    jobs.await_line(job, "started")
    client.jobs.stop(job.id)
    eventually(lambda: "asked" in jobs.log(job))
    assert any("has 15m to exit" in entry.message for entry in client.jobs.timeline(job.id))
    if how == "force":
        stack.cli("job", "stop", "--force", job.id)
    else:
        client.queues.update(queue, {"max_stop_grace": "1s"})
    assert jobs.wait(job).state == "stopped"
    assert kept(client, job, tmp_path)


def test_a_queues_own_administrator_cannot_lift_its_limits(stack, new_queue, new_user):
    name, key = new_user()
    queue = new_queue(admins=[name])
    for change in ({"max_stop_grace": "1d"}, {"max_processes": 10**6}, {"max_log_size": "1Ti"}):
        with stack.client(key) as member, pytest.raises(trainshed.ForbiddenError):
            member.queues.update(queue, change)
