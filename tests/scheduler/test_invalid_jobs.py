"""A stored job that no longer validates, as after an upgrade, fails with a reason and harms no other."""

import json

import pytest

from tests.database import query
from tests.harness import eventually, processes_with

pytestmark = pytest.mark.needs("one_node")

UNTIL_RELEASED = "echo ready; until [ -e /cache/go ]; do sleep 0.05; done"


def damage(stack, job, column, change):
    statement = f"UPDATE jobs SET {column} = ({column}::jsonb || $2::text::jsonb)::json WHERE id = $1"
    query(stack, "scheduler", statement, job.id, json.dumps(change))


@pytest.mark.parametrize(
    ("column", "change", "field"),
    [
        ("spec", {"framework": "withdrawn"}, "framework"),  # the leader finds it when it places the job
        ("gang", {"roles": [{"replicas": 1, "resources": {"cpu": -1}}]}, "cpu"),  # when it reads the snapshot
        ("inputs", {"pretrained": "withdrawn"}, "pretrained"),  # only the bridge reads these
    ],
)
def test_a_waiting_job_fails_and_the_next_one_runs(stack, jobs, client, new_queue, column, change, field):
    queue = new_queue(paused=True)
    invalid, sound = (jobs.submit("true", queue=queue, resources={"gpu": 2}) for _ in range(2))
    programs = [stack.process("leader"), *stack.process("bridge").children()]
    damage(stack, invalid, column, change)
    assert "paused" in client.jobs.why(sound.id).reason
    client.queues.update(queue, {"paused": False})

    failed = jobs.wait(invalid)
    assert (failed.state, failed.reason_code) == ("failed", "bad_input")
    assert f"it refuses {field}." in failed.reason
    assert "withdrawn" not in failed.reason  # a value may be a secret
    assert jobs.wait(sound).state == "succeeded"
    assert {job.id for job in client.jobs.list(queue=queue)} == {invalid.id, sound.id}
    assert field in stack.cli("job", "get", invalid.id).stdout
    assert jobs.log(invalid, follow=True) == []
    assert all(program.is_running() for program in programs)


def test_a_running_job_fails_and_a_new_bridge_carries_the_others_on(stack, jobs, release, name):
    invalid, sound = jobs.submit(f"{UNTIL_RELEASED} # {name}"), jobs.submit(UNTIL_RELEASED)
    jobs.await_line(invalid, "ready")
    jobs.await_line(sound, "ready")
    assert processes_with(name)
    damage(stack, invalid, "spec", {"framework": "withdrawn"})
    stack.process("bridge").kill()

    failed = jobs.wait(invalid)
    assert (failed.state, failed.attempts[-1].reason_code) == ("failed", "bad_input")
    eventually(lambda: not processes_with(name), timeout=15)
    release(sound)
    assert jobs.printed(jobs.wait(sound)) == ["ready"]
