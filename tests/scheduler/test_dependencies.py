"""Jobs that follow others."""

import pytest

import trainshed
from tests.database import query
from tests.harness import eventually

pytestmark = pytest.mark.needs("one_node")

HOLD = "until [ -e /cache/go ]; do sleep 0.1; done"
PREPARE = f"""{HOLD}
cd /output; mkdir -p shards/deep; echo a > shards/a; echo b > shards/deep/b; echo w > w.pt; tar cf all.tar shards
"""


def test_a_job_reads_outputs_that_were_not_there_when_it_was_submitted(jobs, client, store, release, name):
    writer, gate = jobs.submit(PREPARE, name=name), jobs.submit(HOLD)
    datasets = {"train": {"job": name, "path": "shards"}, "packed": {"job": writer.id, "path": "all.tar"}}
    weights = {"job": name, "path": "w.pt"}
    command = "find /data /pretrained -type f | sort | tee /output/found"
    reader = jobs.submit(command, datasets=datasets, pretrained=weights, after=gate.id)
    assert (reader.state, reader.awaits) == ("queued", [gate.id, writer.id])
    why = client.jobs.why(reader.id)
    assert (why.waits_for, why.position, why.reason) == (reader.awaits, None, reader.reason)
    assert reader.id not in [place.job.id for place in client.queues.line("default")]
    with pytest.raises(trainshed.ConflictError, match="no reservation yet"):
        client.jobs.reserve(reader.id)
    copy = client.jobs.clone(reader.id)
    assert client.jobs.stop(copy.id).awaits == reader.awaits

    release(writer)
    eventually(lambda: client.jobs.get(reader.id).awaits == [gate.id])
    client.jobs.delete(writer.id)  # what the reader has taken stays
    release(gate)
    shards = ["/data/packed/shards/a", "/data/packed/shards/deep/b", "/data/train/a", "/data/train/deep/b"]
    assert jobs.printed(jobs.wait(reader)) == [*shards, "/pretrained/w.pt"]
    with pytest.raises(trainshed.ConflictError, match=f"{writer.id}, which is deleted"):
        client.jobs.resume(copy.id)
    client.jobs.delete(reader.id)
    eventually(lambda: not store.sizes(f"jobs/{writer.id}"))


def test_a_failure_ends_the_chain_until_it_is_mended(jobs, client, release):
    first = jobs.submit(f"{HOLD}; echo 1 > /output/w; [ ! -e /cache/fail ]", resumable=True)
    second = client.jobs.evaluate(first.id, command="cat /pretrained/w")
    third, astray = jobs.submit("true", after=[second.id]), jobs.submit("true", after=[second.id, first.id])
    misspelt = jobs.submit("true", datasets={"train": {"job": first.id, "path": "v"}})
    release(first, "fail")
    release(first)
    for job, cause in ((second, first), (third, second), (misspelt, first)):
        ended = jobs.wait(job)
        assert (ended.state, ended.reason_code, ended.attempts) == ("failed", "dependency_failed", [])
        assert f"{cause.id}, which failed" in ended.reason
        assert "resumable" not in ended.reason
    with pytest.raises(trainshed.ConflictError, match="Resume that job and then this one"):
        client.jobs.resume(second.id)
    with pytest.raises(trainshed.BadInputError, match=f"after: Job {first.id} failed"):
        jobs.submit("true", after=first.id)

    for job in (first, second, third, misspelt):
        client.jobs.resume(job.id)
    eventually(lambda: client.jobs.get(first.id).state == "running")
    release(first)
    assert jobs.printed(jobs.wait(second)) == ["1"]
    assert (jobs.wait(third).state, jobs.wait(astray).state) == ("succeeded", "failed")
    assert "datasets.train: There is no file or folder 'v'" in jobs.wait(misspelt).reason


def test_a_dependent_is_told_what_resuming_an_unmarked_job_takes(jobs, release):
    first = jobs.submit(f"{HOLD}; false")
    second = jobs.submit("true", after=first.id)
    release(first)
    assert jobs.wait(second).reason.endswith("so resuming it takes `--set resumable=true`.")
    with pytest.raises(trainshed.BadInputError, match="--set resumable=true"):
        jobs.submit("true", after=first.id)


def test_outputs_reach_only_those_who_see_their_job(jobs, client, stack, new_user, release, name):
    (user, token), secret = new_user(), "echo 'machine h login a password b' > /output/.netrc"
    shared, hidden = (jobs.submit(f"{HOLD}; {secret}; touch /output/a", visibility={"users": [user]}) for _ in "ab")
    with stack.client(token) as other:
        reader, refused = (
            other.jobs.submit({"command": "ls -A /data/d | tee /output/w", "datasets": {"d": {"job": each.id}}})
            for each in (shared, hidden)
        )
        assert reader.spec["visibility"] == {"users": [shared.owner]}
        client.jobs.set_visibility(hidden.id, "private")
        with pytest.raises(trainshed.BadInputError, match="after: There is no job"):
            other.jobs.submit({"command": "true", "after": hidden.id})
        for job in (shared, hidden):
            release(job)
        assert jobs.printed(jobs.wait(reader)) == ["a"]
        assert "deleted or hidden" in jobs.wait(refused).reason

        other.jobs.publish(reader.id, name)
        assert other.models.lineage(name).datasets == {"d": {"job": shared.id, "path": ""}}
        client.jobs.set_visibility(shared.id, "private")
        assert other.models.lineage(name).datasets == {}


def test_jobs_wait_for_sweeps_and_through_a_restart(jobs, client, stack, release, name):
    gate = jobs.submit(HOLD)
    trial = {"command": 'echo $X > /output/w; echo "loss=$X"', "hyperparameter_style": "env", "after": gate.id}
    trial["log_metrics"] = {"loss": r"loss=(\S+)"}
    plan = {"method": "grid", "metric": {"name": "loss"}}
    search, grid = (
        client.sweeps.submit(trial, {"x": values}, search=each) for values, each in (([3, 1, 2], plan), ([1], None))
    )
    best = f"{search.id}.best"
    reader = jobs.submit("cat /pretrained/w /data/d/w", pretrained={"job": best}, datasets={"d": {"job": best}})
    evaluation, follower = (
        jobs.submit("cat /pretrained/w", kind="evaluation", pretrained={"job": best}),
        jobs.submit("true", after=grid.id),
    )
    assert client.jobs.why(reader.id).reason == f"It waits for sweep {search.id} to succeed."
    with pytest.raises(trainshed.BadInputError, match="has no metric"):
        jobs.submit("true", pretrained={"job": f"{grid.id}.best"})

    client.schedules.create(name, {"command": "true"}, cron="0 0 29 2 *")
    scheduler = stack.process("scheduler")
    scheduler.suspend()  # so that the gate ends while nothing can release what waits for it
    try:
        release(gate)
        eventually(
            lambda: query(stack, "scheduler", "SELECT 1 FROM jobs WHERE id = $1 AND state = 'succeeded'", gate.id)
        )
        query(stack, "scheduler", "UPDATE schedules SET next_at = now() - interval '9 years' WHERE name = $1", name)
    finally:
        scheduler.kill()
    assert [jobs.printed(jobs.wait(job)) for job in (reader, evaluation, follower)] == [["1", "1"], ["1"], []]
    assert client.jobs.get(evaluation.id).evaluates == client.jobs.get(best).id
    assert len(client.schedules.get(name).runs) == 1
