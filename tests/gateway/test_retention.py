"""Retention. Only what a test has made ten years old is old enough for its rules."""

import json
import os
import re

import pytest

import trainshed
from tests.database import query
from tests.deploy.test_faults import restart_of
from tests.harness import eventually
from tests.receivers import WebReceiver

pytestmark = pytest.mark.needs("one_node")

LONG_AGO = "now() - interval '10 years'"


@pytest.fixture(scope="module", autouse=True)
def young_gateway(stack):
    """Ten minutes after its start it applies the rules by itself, and would take what a test means to count."""
    restart_of(stack, "gateway")()


@pytest.fixture
def retention(client):
    before = client.retention.get()
    yield client.retention
    client.retention.set(**before.model_dump())


def test_old_jobs_go_unless_something_needs_them(stack, jobs, client, retention, store, name):
    plain, published, lender, chained = (jobs.submit("echo log; echo w > /output/w.pt") for _ in range(4))
    for job in (plain, published, lender, chained):
        jobs.wait(job)
    client.jobs.publish(published.id, name)
    evaluation = client.jobs.evaluate(published.id, command="true")
    recent, follower = (jobs.submit("true", pretrained=[{"job": each.id}]) for each in (lender, chained))
    old = [jobs.wait(job).id for job in (plain, published, lender, chained, evaluation, follower)]
    jobs.wait(recent)
    query(stack, "scheduler", f"UPDATE jobs SET finished_at = {LONG_AGO} WHERE id = ANY($1)", old)
    assert retention.apply().jobs.count == 0

    preview = trainshed.RetentionReport(**json.loads(stack.cli("retention", "preview", "jobs=3000d", "--json").stdout))
    assert preview.jobs.ids == [plain.id, chained.id, follower.id]
    assert {each.id: each.reason for each in preview.jobs.spared} == {
        published.id: f"It made {name}@1.",
        evaluation.id: f"It evaluates {name}@1.",
        lender.id: f"Job {recent.id} uses its outputs.",
    }
    assert (retention.get().jobs, jobs.log(plain)) == ("forever", ["log"])

    assert retention.set(jobs="3000d").events == "30d"
    assert retention.apply().jobs == preview.jobs
    with pytest.raises(trainshed.NotFoundError):
        client.jobs.get(plain.id)
    eventually(lambda: not store.sizes(f"jobs/{plain.id}") and not store.sizes(f"jobs/{chained.id}"))
    assert client.models.lineage(name).job.id == published.id

    client.models.delete(name, all_versions=True)
    client.jobs.delete(recent.id)
    assert retention.apply().jobs.ids == [published.id, lender.id, evaluation.id]


def test_a_cache_entry_goes_when_long_unused(stack, jobs, client, retention, name, tmp_path):
    (tmp_path / name).write_text(name)
    client.datasets.upload(name, tmp_path)
    jobs.run("true", datasets={"train": name})
    [cached] = stack.home.glob(f"nodes/a/cache/*/{name}")
    os.utime(f"{cached.parent}.size", (1, 1))
    [expired] = retention.preview(caches="3000d").caches
    assert (expired.node, expired.entries, expired.size > 0, cached.exists()) == ("a", 1, True, True)
    retention.set(caches="3000d")
    assert retention.apply().caches == [expired]
    eventually(lambda: not cached.exists())
    assert jobs.printed(jobs.run(f"cat /data/train/{name}", datasets={"train": name})) == [name]


def test_old_events_deliveries_and_audit_entries_go(stack, jobs, client, retention):
    job = jobs.run("true")
    with WebReceiver() as receiver:
        client.subscriptions.allow("127.0.0.1", ports=[receiver.port])
        subscription = client.subscriptions.create(kind="webhook", url=receiver.url, jobs=[job.id])
        delivery = client.subscriptions.test(subscription.id)
        client.subscriptions.disallow("127.0.0.1")
    eventually(lambda: len(query(stack, "gateway", "SELECT 1 FROM events LIMIT 3")) == 3)
    oldest = {
        "events": ("published_at", "position = (SELECT min(position) FROM events)"),
        "deliveries": ("created_at", f"id = {delivery.id}"),
        "audit": ("time", "id = (SELECT min(id) FROM audit)"),
    }
    for table, (column, which) in oldest.items():
        query(stack, "gateway", f"UPDATE {table} SET {column} = {LONG_AGO} WHERE {which}")

    def counts(report):
        return [report.events, report.deliveries, report.audit]

    assert counts(retention.preview()) == [1, 1, 0]
    assert counts(retention.preview(events="forever", audit="3000d")) == [0, 1, 1]
    retention.set(audit="3000d")
    assert re.search(r"audit +3000d +1\n", stack.cli("retention", "apply").stdout)
    assert counts(retention.apply()) == [0, 0, 0]
    client.subscriptions.delete(subscription.id)


def test_only_an_administrator_sets_rules_and_only_in_days(stack, retention, new_user):
    for rules in ({"jobs": "6m"}, {"jobs": "90"}, {"audit": "0d"}, {"job": "90d"}):
        with pytest.raises(trainshed.BadInputError, match=r"like 90d|Did you mean `jobs`"):
            retention.set(**rules)
    with stack.client(new_user()[1]) as member:
        assert member.retention.get().jobs == "forever"
        for action in (member.retention.set, member.retention.preview, member.retention.apply):
            with pytest.raises(trainshed.ForbiddenError):
                action()


def test_older_checkpoints_and_earlier_attempts_outputs_go(stack, jobs, client, retention, store):
    command = "for epoch in 1 2 3; do head -c 99999 /dev/urandom > /output/$TRAINSHED_ATTEMPT-$epoch.pt; done; exit 1"
    job, kept = (jobs.run(command, retry=1, tags=tags) for tags in ([], ["keep"]))
    query(stack, "scheduler", f"UPDATE jobs SET finished_at = {LONG_AGO} WHERE id = ANY($1)", [job.id, kept.id])
    assert retention.preview(checkpoints="3000d").checkpoints == len(list(client.jobs.checkpoints(job.id))) == 3
    retention.set(checkpoints="3000d")
    assert retention.apply().checkpoints == 3
    assert [len(list(client.jobs.checkpoints(each.id))) for each in (job, kept)] == [1, 3]
    assert [len(list(client.jobs.outputs(job.id, attempt=number))) for number in (1, 2)] == [0, 3]
    eventually(lambda: not store.sizes(f"jobs/{job.id}/1/worker-0/output"))
    for each in (job, kept):  # or the next rule would count them
        client.jobs.delete(each.id)
