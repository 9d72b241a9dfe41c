"""Queues on the real stack. Its one node has 4 CPUs and 2 GPUs."""

import json
import subprocess
import sys

import psutil
import pytest

import trainshed
from tests.database import query
from tests.harness import eventually

pytestmark = pytest.mark.needs("one_node")

FOREVER = "echo ready; sleep 600"


def state_of(client, job):
    return client.jobs.get(job.id).state


def await_reason(client, job, words):
    eventually(lambda: words in (client.jobs.get(job.id).reason or ""))


def test_only_members_use_a_queue_or_see_its_jobs(stack, jobs, new_queue, new_user):
    (member, members_key), (_, strangers_key) = new_user(), new_user()
    queue = new_queue(members=[member])
    job = jobs.run("true", queue=queue)
    with stack.client(members_key) as member, stack.client(strangers_key) as stranger:
        assert member.jobs.get(job.id).queue == member.queues.get(queue).name == queue
        with pytest.raises(trainshed.ForbiddenError):
            member.queues.update(queue, {"paused": True})
        assert queue not in [each.name for each in stranger.queues.list()]
        with pytest.raises(trainshed.NotFoundError):
            stranger.jobs.get(job.id)
        with pytest.raises(trainshed.BadInputError, match="You have no queue"):
            stranger.jobs.submit({"command": "true", "queue": queue})


def test_a_queues_administrator_reorders_its_line_but_cannot_raise_its_quota(stack, jobs, new_queue, new_user):
    (lead, leads_key), (_, members_key) = new_user(), new_user()
    rule = {"training": {"default": 2, "permitted": [2, 6]}}
    queue = new_queue(admins=[lead], paused=True, quota={"cpu": 1}, priorities=rule)
    with stack.client(leads_key) as lead, stack.client(members_key) as member:
        with pytest.raises(trainshed.BadInputError, match="give training jobs one of: 2, 6"):
            member.jobs.submit({"command": "true", "queue": queue, "priority": 9})
        line = [member.jobs.submit({"command": "true", "queue": queue}) for _ in range(3)]
        assert [job.priority for job in line] == [2, 2, 2]
        await_reason(member, line[0], "paused")
        with pytest.raises(trainshed.ForbiddenError):
            member.jobs.set_priority(line[1].id, 9)
        with pytest.raises(trainshed.ForbiddenError):
            lead.queues.update(queue, {"quota": {"cpu": 4}})
        changed = lead.queues.update(queue, {"priorities": {"training": {"default": 6}, "debug": None}})
        assert changed.priorities == {"training": {"default": 6, "permitted": [2, 6]}}
        lead.jobs.set_priority(line[1].id, 9)
        lead.jobs.reserve(line[2].id)
        assert [member.jobs.why(job.id).position for job in line] == [3, 2, 1]
        lead.queues.update(queue, {"paused": False})
    assert sorted(line, key=lambda job: jobs.wait(job).started_at) == line[::-1]


def test_a_quota_and_a_cap_hold_jobs_back_and_refuse_the_impossible(jobs, client, new_queue):
    small, capped = new_queue(quota={"cpu": 1}), new_queue(gpus_per_user=1)
    for queue, resources in ((small, {"cpu": 2}), (small, {"gpu": 1}), (capped, {"gpu": 2})):
        with pytest.raises(trainshed.BadInputError) as refusal:
            jobs.submit("true", queue=queue, resources=resources)
        assert refusal.value.code == "never_fits"
    one_gpu = {"queue": capped, "resources": {"gpu": 1, "cpu": 1}}
    first = [jobs.submit(FOREVER, queue=small), jobs.submit(FOREVER, **one_gpu)]
    second = [jobs.submit("true", queue=small), jobs.submit("true", **one_gpu)]
    assert jobs.run("true", resources={"memory": "1Gi"}).state == "succeeded"  # they block no other queue
    assert [state_of(client, job) for job in second] == ["queued", "queued"]
    shown = client.queues.get(small)
    assert (shown.used["cpu"], shown.waiting) == (1, 1)
    for job in first:
        client.jobs.stop(job.id)
    assert [jobs.wait(job).state for job in second] == ["succeeded", "succeeded"]


@pytest.mark.parametrize(("queues", "own"), [("1s", "0"), ("1s", "1h"), ("1h", "1s"), ("0", "1s")])
def test_the_smaller_time_limit_holds(jobs, new_queue, queues, own):
    job = jobs.run("sleep 600", queue=new_queue(max_runtime=queues), max_runtime=own)
    assert (job.reason_code, "limit of 1s" in job.reason) == ("time_limit", True)


def test_a_job_passes_a_blocked_one_only_if_it_cannot_delay_it(stack, jobs, client):
    running = jobs.submit(FOREVER, resources={"cpu": 3}, max_runtime="1h")
    jobs.await_line(running, "ready")
    large = jobs.submit("true", resources={"cpu": 4})
    long, short = jobs.submit("true", max_runtime="2h"), jobs.submit("true", max_runtime="10m")
    assert jobs.wait(short).state == "succeeded"
    assert (state_of(client, large), state_of(client, long)) == ("queued", "queued")

    why = client.jobs.why(large.id)
    assert (why.position, why.waits_for, "4 CPUs" in why.reason) == (1, [running.id], True)
    assert (why.estimated_start - client.jobs.get(running.id).started_at).total_seconds() == pytest.approx(3602, abs=1)
    assert running.id in stack.cli("job", "why", large.id).stdout
    client.jobs.stop(running.id)
    assert jobs.wait(large).started_at < jobs.wait(long).started_at


def test_an_explanation_names_no_job_that_the_caller_may_not_see(stack, jobs, new_user):
    hidden = jobs.submit(FOREVER, resources={"cpu": 4}, visibility="private")
    jobs.await_line(hidden, "ready")
    with stack.client(new_user()[1]) as other:
        why = other.jobs.why(other.jobs.submit({"command": "true"}).id)
    assert (why.waits_for, why.waits_for_hidden, why.estimated_start) == ([], 1, None)
    assert "time limit" in why.why_no_estimate
    assert hidden.id not in why.model_dump_json()


@pytest.mark.parametrize("on_preempt", ["requeue", "stop"])
def test_a_borrower_gives_way_when_the_owner_needs_its_quota(jobs, client, new_queue, on_preempt):
    poor, rich = new_queue(quota={"gpu": 0}), new_queue(quota={"gpu": 2})
    command = (
        "cat /output/saved && exit; trap 'echo in its grace period > /output/saved; exit' TERM; echo ready; sleep 600"
    )
    keys = {"preemptible": True, "resumable": True, "on_preempt": on_preempt, "stop_grace": "1m"}
    borrower = jobs.submit(command, queue=poor, resources={"gpu": 2}, **keys)
    jobs.await_line(borrower, "ready")
    assert client.queues.get(poor).used["gpu"] == 2
    assert jobs.run("true", queue=rich, resources={"gpu": 1}).state == "succeeded"
    borrower = jobs.wait(borrower)
    assert (borrower.attempts[0].reason_code, rich in borrower.attempts[0].reason) == ("preempted", False)
    assert "another queue needs the resources" in borrower.attempts[0].reason
    if on_preempt == "requeue":
        assert jobs.printed(borrower)[-1] == "in its grace period"
    else:
        assert (borrower.state, borrower.reason_code, len(borrower.attempts)) == ("stopped", "preempted", 1)


def test_a_dry_run_resolves_the_job_and_queues_nothing(stack, client, name, tmp_path):
    (tmp_path / "rows").write_text("1")
    client.datasets.upload(name, tmp_path)
    spec = {"command": "python train.py", "hyperparameters": {"note": "a b"}, "datasets": {"train": name}}
    (tmp_path / "job.json").write_text(json.dumps(spec | {"tags": [name], "secret_env": {"TOKEN": "hunter2"}}))
    found = client.jobs.dry_run(tmp_path / "job.json")
    assert (found.command, found.spec["datasets"]) == ("python train.py '--note=a b'", {"train": f"{name}@1"})
    assert (found.mounts["/data/train"], found.variables["TRAINSHED_DATA_TRAIN"]) == ("read-only", "/data/train")
    printed = stack.cli("job", "submit", tmp_path / "job.json", "--dry-run").stdout
    assert printed.split()[-2:] == ["Start", "Now"]
    assert "hunter2" not in printed + found.model_dump_json()
    assert list(client.jobs.list(tags=[name])) == []
    roles = {"scheduler": 1, "server": 1, "worker": 1}
    served = client.jobs.dry_run({"command": "x", "framework": "mxnet", "roles": roles})
    assert (served.replica, served.replicas, served.variables["DMLC_ROLE"]) == ("worker-0", 3, "worker")


def test_a_sweep_runs_every_combination_so_many_at_a_time(stack, client, tmp_path):
    (tmp_path / "run.sh").write_text('echo "{\\"score\\": ${2#*=}}" > /output/metrics.json')
    (tmp_path / "job.yaml").write_text("code: run.sh\ncommand: sh run.sh\n")
    grid = ["--sweep", "lr=1e-3,1.10", "--sweep", "batch=32,64", "--max-parallel", "1"]
    sweep = client.sweeps.wait(stack.cli("job", "submit", tmp_path / "job.yaml", *grid).stdout.strip())
    table = [line.split()[1:] for line in stack.cli("sweep", "wait", sweep.id).stdout.splitlines()]
    combinations = [["succeeded", lr, batch, batch] for lr in ("1e-3", "1.10") for batch in ("32", "64")]
    assert table == [["STATE", "--lr", "--batch", "score"], *combinations]
    assert [job.id for job in client.jobs.list(sweep=sweep.id)] == [job.id for job in reversed(sweep.jobs)]
    assert next(client.sweeps.list()).id == sweep.id


def test_a_sweep_is_accepted_and_stopped_as_one(jobs, client, name):
    training = {"command": "echo ready; sleep 600; true", "hyperparameters": {"n": {"type": "int"}}}
    client.models.register({"name": name, "training": training})
    with pytest.raises(trainshed.BadInputError, match="`three` is not a whole number"):
        client.sweeps.submit({"model": name}, {"n": [1, 2, "three"]})
    assert list(client.jobs.list(model=f"{name}@1")) == []
    sweep, again = (
        client.sweeps.submit({"model": name}, {"n": [1, 2, 3]}, max_parallel=2, idempotency_key=name) for _ in "12"
    )
    assert again.id == sweep.id
    for job in sweep.jobs[:2]:
        jobs.await_line(job, "ready")
    why = client.jobs.why(sweep.jobs[2].id)
    assert (why.reason, set(why.waits_for)) == ("Its sweep runs 2 at a time.", {job.id for job in sweep.jobs[:2]})
    client.sweeps.stop(sweep.id)
    assert [job.state for job in client.sweeps.wait(sweep.id).jobs] == ["stopped"] * 3


def test_usage_outlasts_the_jobs_and_is_private(stack, jobs, client, name, new_user):
    stack.cli("queue", "create", name, "--quota", "gpu=2", "--set", "lends=false")
    job = jobs.run("sleep 1", queue=name, resources={"gpu": 2, "cpu": 1})
    client.jobs.delete(job.id)
    [used] = [row for row in client.queues.usage() if row.name == name]
    assert 2 <= used.gpu_hours * 3600 <= 2 * (job.finished_at - job.created_at).total_seconds()
    assert used.gpu_hours == pytest.approx(2 * used.cpu_hours)
    assert name not in [row.name for row in client.queues.usage(since=job.finished_at)]
    assert "admin" in stack.cli("queue", "usage", "--by", "user").stdout
    assert "0 of 2" in stack.cli("queue", "get", name).stdout
    user, key = new_user()
    with stack.client(key) as other:
        assert list(other.queues.usage(by="user")) == []
        stack.cli("queue", "update", name, "--set", f"admins=admin,{user}")
        assert [row.name for row in other.queues.usage()] == [name]
    stack.cli("queue", "delete", name)


def test_draining_a_node_kills_no_work(jobs, client, release):
    running = jobs.submit("echo ready; until [ -e /cache/go ]; do sleep 0.05; done")
    jobs.await_line(running, "ready")
    try:
        with pytest.raises(TimeoutError):
            client.nodes.drain("a", timeout=0)
        later = jobs.submit("true")
        release(running)
        assert client.nodes.drain("a").cordoned
        assert (state_of(client, running), state_of(client, later)) == ("succeeded", "queued")
    finally:
        client.nodes.uncordon("a")
    assert jobs.wait(later).state == "succeeded"


def test_with_two_leaders_freezing_or_killing_one_starts_no_job_twice(stack, jobs, client):
    command = [sys.executable, "-m", "trainshed_scheduler.leader"]
    first = stack.process("leader")
    with psutil.Popen(command, env=first.environ(), stderr=subprocess.PIPE, text=True) as second:
        try:
            next(line for line in second.stderr if "reached the database" in line)
            submitted = [jobs.submit("echo once") for _ in range(12)]
            first.suspend()
            submitted += [jobs.submit("echo once") for _ in range(6)]
            assert jobs.wait(submitted[-1]).state == "succeeded"
            first.resume()
            submitted += [jobs.submit("echo once") for _ in range(12)]
        finally:
            first.resume()
            second.kill()
    for job in map(jobs.wait, submitted):
        assert (len(job.attempts), jobs.printed(job)) == (1, ["once"])


def test_a_preempted_job_that_starts_afresh_has_all_its_time_again(jobs, client, new_queue):
    poor, rich = new_queue(quota={"gpu": 0}, max_runtime="1h"), new_queue(quota={"gpu": 2})
    borrower = jobs.submit(FOREVER, queue=poor, resources={"gpu": 2}, preemptible=True)
    eventually(lambda: jobs.log(borrower) == ["ready"])
    jobs.printed(jobs.run("true", queue=rich, resources={"gpu": 1}))
    eventually(lambda: jobs.log(borrower) == ["ready", "ready"])
    started_at = eventually(lambda: client.jobs.get(borrower.id).attempts[1].started_at)
    client.queues.update(poor, {"max_runtime": "1s"})  # which holds only for attempts that start later
    start = client.jobs.why(jobs.submit("true", resources={"cpu": 4}).id).estimated_start
    assert (start - started_at).total_seconds() == pytest.approx(3602, abs=0.01)


def test_a_clone_takes_the_default_priority_of_its_new_queue(jobs, client, new_queue):
    queue = new_queue(priorities={"training": {"default": 2}})
    assert client.jobs.clone(jobs.run("true").id, overrides={"queue": queue}).priority == 2


def test_a_raised_priority_counts_within_a_sweep(jobs, client, new_queue):
    queue = new_queue(paused=True)
    sweep = client.sweeps.submit({"command": "true", "queue": queue}, {"n": [1, 2, 3]}, max_parallel=1)
    client.jobs.set_priority(sweep.jobs[2].id, 9)
    client.queues.update(queue, {"paused": False})
    ran = sorted(client.sweeps.wait(sweep.id).jobs, key=lambda job: job.started_at)
    assert [job.spec["hyperparameters"]["n"] for job in ran] == ["3", "1", "2"]


def test_a_disabled_users_queued_job_waits_until_they_are_enabled(stack, client, jobs, new_queue, new_user):
    (user, key), queue = new_user(), new_queue(paused=True, quota={"cpu": 1})
    with stack.client(key) as theirs:
        job = theirs.jobs.submit({"command": "true", "queue": queue})
    client.users.update(user, disabled=True)
    client.queues.update(queue, {"paused": False})
    assert jobs.run("true", queue=queue).state == "succeeded"
    await_reason(client, job, f"Its owner, {user}, is disabled")
    assert client.jobs.why(job.id).why_no_estimate == "It cannot start until its owner is enabled."

    query(stack, "gateway", "UPDATE users SET disabled = false WHERE name = $1", user)  # as if the call were lost
    query(stack, "gateway", 'NOTIFY "gateway.users"')  # or the next round would take a minute
    assert jobs.wait(job).state == "succeeded"
