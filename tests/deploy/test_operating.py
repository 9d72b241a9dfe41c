"""The policies behind logs, traces, retention, backups, upgrades and a shutdown."""

import json
import logging
import subprocess
import sys

import pytest

from trainshed_deploy.backup.dump import KnownJobs
from trainshed_proto.spec import JobSpec
from trainshed_scheduler.api.retention.needs import OldJob, spared
from trainshed_scheduler.state.attempts.shutdowns import may_run_again
from trainshed_shared.telemetry.logs import JsonFormatter, as_text
from trainshed_shared.telemetry.traces import current_ids, present_trace, span

SECRET = "0123456789abcdef0123"


def formatted(message, error=None):
    formatter = JsonFormatter("gateway", {"TRAINSHED_S3_SECRET_KEY": "correct horse", "TRAINSHED_TOKEN": "a"})
    failure = (type(error), error, None) if error else None
    return formatter.format(logging.LogRecord("some", logging.ERROR, "", 0, message, (), failure))


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (f"at nats://user:{SECRET}@p@host:4222/a", "at nats://user:********@host:4222/a"),
        (f"Authorization: Bearer {SECRET}", "Authorization: Bearer ********"),
        (f"/shell?a=1&csrf_token={SECRET}&ticket={SECRET}", "/shell?a=1&csrf_token=********&ticket=********"),
        (f"key ts_{SECRET}.", "key ts_********."),
        ("with correct horse", "with ********"),
        ("a job at http://host:80/a\nfailed", "a job at http://host:80/a\nfailed"),
    ],
)
def test_a_log_entry_is_one_line_with_its_secrets_masked(text, shown):
    line = formatted(text, ValueError(text))
    assert "\n" not in line
    assert as_text(line) == f"{shown}\nValueError: {shown}"


@pytest.mark.parametrize("parent", [None, "", "nonsense", f"00-{'0' * 32}-{'0' * 16}-01"])
def test_a_trace_has_an_id_and_is_continued_even_when_none_is_exported(parent):
    with span("first", parent):
        trace, passed_on = json.loads(formatted("a"))["trace_id"], present_trace()
    assert (current_ids(), present_trace()) == ({}, None)
    with span("second", passed_on):
        assert current_ids()["trace_id"] == trace != "0" * 32


def test_a_failure_is_logged_once_in_the_trace_that_its_answer_names():
    """In a process of its own, which also shows that without an endpoint the exporter is not even loaded."""
    script = """if True:
        import asyncio, sys, httpx
        from trainshed_shared.web.service import create_service

        app = create_service("some", signer=None, lifespan=None, checks=[], routers=[])
        app.add_api_route("/a", lambda: 1 / 0)
        client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1")
        print(asyncio.run(client.get("/a")).json()["detail"])
        assert asyncio.run(client.get("/metrics")).status_code == 401
        assert not [name for name in sys.modules if name.startswith(("opentelemetry.sdk", "opentelemetry.exporter"))]
    """
    result = subprocess.run([sys.executable, "-c", script], env={}, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    [failure] = (entry for entry in map(json.loads, result.stderr.splitlines()) if entry["level"] == "error")
    assert "ZeroDivisionError" in failure["exception"]
    assert failure["trace_id"] in result.stdout


def test_what_a_spared_job_needs_is_spared_in_turn():
    def old(job_id, tags=(), evaluates=None, publishing=False):
        return OldJob(job_id, tags, evaluates, 0, publishing)

    jobs = [old("base"), old("middle"), old("tuned"), old("tagged", ["keep"]), old("busy", publishing=True)]
    jobs += [old("judge", evaluates="m@2"), old("of-a-deleted", evaluates="m@3"), old("source"), old("reader")]
    uses = [("middle", "base"), ("tuned", "middle"), ("reader", "source"), ("source", "source"), ("new", "gone")]
    assert spared(jobs, {"m@1": "tuned", "m@2": None}, uses) == {
        "tuned": "It made m@1.",
        "middle": "Job tuned uses its outputs.",
        "base": "Job middle uses its outputs.",
        "tagged": "It has the tag `keep`.",
        "busy": "It is being published.",
        "judge": "It evaluates m@2.",
    }


def test_a_backup_leaves_out_the_attempts_that_began_after_it():
    known = KnownJobs({"queued": 0, "retried": 2}, frozenset({"deleted"}), frozenset())
    wanted = ["packs/a", "jobs/retried/1/worker-0/log/0", "jobs/retried/2/merged/a", "jobs/deleted/1/worker-0/output/a"]
    others = ["jobs/queued/1/worker-0/log/0", "jobs/retried/3/worker-0/log/0", "jobs/new/1/worker-0/log/0"]
    assert list(filter(known.wants, wanted + others)) == wanted


@pytest.mark.parametrize(
    ("keys", "again"),
    [
        ({}, False),
        ({"resumable": True}, True),
        ({"preemptible": True}, True),
        ({"retry": 1}, True),
        ({"retry": 0}, False),
        ({"retry": {"when": "failed"}}, False),
    ],
)
def test_a_shutdown_requeues_only_what_may_start_twice(keys, again):
    spec = JobSpec.model_validate({"command": "true", **keys})
    assert (may_run_again(spec, has_started=True), may_run_again(spec, has_started=False)) == (again, True)
