"""A retry is a new attempt of the same job."""

import pytest

import trainshed
from tests.harness import eventually

pytestmark = pytest.mark.needs("one_node")

FLAKY = 'echo "attempt $TRAINSHED_ATTEMPT sees" $(ls /output); touch /output/$TRAINSHED_ATTEMPT.pt; '


@pytest.mark.parametrize(("resumable", "seen"), [(True, " 1.pt"), (False, "")])
def test_a_failed_job_is_tried_again_with_one_log(client, jobs, resumable, seen):
    job = jobs.run(FLAKY + "[ $TRAINSHED_ATTEMPT = 2 ]", retry=3, resumable=resumable)
    assert jobs.printed(job) == ["attempt 1 sees", f"attempt 2 sees{seen}"]
    assert ([attempt.reason_code for attempt in job.attempts], job.retries) == (["exit_code", None], 1)
    assert any("Retry 1 of 3 follows" in entry.message for entry in client.jobs.timeline(job.id))


def test_the_log_marks_where_a_later_attempt_begins(stack, client, jobs, tmp_path):
    job = jobs.submit("echo begins $TRAINSHED_ATTEMPT; echo ends; [ $TRAINSHED_ATTEMPT = 2 ]", retry=1)
    whole = "begins 1\nends\n--- Attempt 2 ---\nbegins 2\nends\n"
    assert stack.cli("job", "logs", job.id, "--follow").stdout == whole
    assert client.logs.download(job.id, tmp_path / "log").read_text() == whole
    assert [line.mark for line in client.logs.read(job.id, tail=3)] == [None, "--- Attempt 2 ---", None]
    assert stack.cli("job", "logs", job.id, "--attempt", 2).stdout == "begins 2\nends\n"
    assert "mark" not in stack.cli("job", "logs", job.id, "--attempt", 1, "--json").stdout


def test_retries_run_out_and_a_resume_brings_new_ones(client, jobs):
    job = jobs.run("exit 3", retry={"max": 1}, resumable=True)
    assert (job.state, job.exit_code, len(job.attempts)) == ("failed", 3, 2)
    assert len(jobs.wait(client.jobs.resume(job.id)).attempts) == 4


@pytest.mark.parametrize(
    ("command", "keys", "code", "why"),
    [
        ("exit 1", {"retry": {"when": ["node_lost", "hang"]}}, "exit_code", "does not list failed"),
        ("sleep 600", {"retry": 3, "max_runtime": "1s"}, "time_limit", "would only end so again"),
    ],
)
def test_only_the_chosen_triggers_bring_a_retry(jobs, command, keys, code, why):
    job = jobs.run(command, **keys)
    assert (job.state, job.reason_code, len(job.attempts)) == ("failed", code, 1)
    assert why in list(jobs.client.jobs.timeline(job.id))[-1].message


def test_a_retry_waits_out_its_interval_and_says_so(client, jobs):
    job = jobs.submit("exit 1", retry={"max": 1, "interval": "1h"})
    eventually(lambda: "tried again" in (client.jobs.get(job.id).reason or ""))
    assert client.jobs.stop(job.id).state == "stopped"
    first, second = jobs.run("exit 1", retry={"max": 1, "interval": "2s"}).attempts
    assert (second.created_at - first.finished_at).total_seconds() >= 2
    with pytest.raises(trainshed.BadInputError, match="at most 30d"):
        jobs.submit("exit 1", retry={"interval": "9999999d"})


def test_goodput_accounts_for_all_of_a_jobs_time(stack, jobs):
    job = jobs.run("sleep 1; [ $TRAINSHED_ATTEMPT = 2 ]", retry=1)
    first, second = ((each.finished_at - each.created_at).total_seconds() for each in job.attempts)
    assert 0 < job.goodput.redone < first
    assert 0 < job.goodput.running < second
    whole = (job.finished_at - job.created_at).total_seconds()
    assert sum(seconds for _, seconds in job.goodput) == pytest.approx(whole, abs=0.1)
    assert "waiting" in stack.cli("job", "get", job.id, "--json").stdout
