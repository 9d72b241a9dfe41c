"""Device types, NPUs, shares, disk, labels and roles, on nodes that declare them."""

import pytest

import trainshed
from tests.harness import eventually

pytestmark = pytest.mark.needs("three_nodes")

FOREVER = "echo ready; sleep 600"
SMALL = {"cpu": 0.5, "memory": "512Mi"}


def replicas_of(client, job):
    return eventually(lambda: client.jobs.get(job.id).attempts)[-1].replicas


def test_a_job_runs_on_the_type_or_label_that_it_names(jobs, npu_node):
    asked = [{"gpu": 1, "gpu_type": "a100"}, {"gpu": 2, "gpu_type": "V100"}, {"npu": 2}, {"labels": {"zone": "west"}}]
    ended = [jobs.wait(job) for job in [jobs.submit("true", resources=resources) for resources in asked]]
    assert {job.state for job in ended} == {"succeeded"}
    got = [(each.node, each.gpus, each.npus) for job in ended for each in job.attempts[0].replicas]
    assert got == [("a", [0], []), ("b", [0, 1], []), ("c", [], [0, 1]), ("a", [], [])]


def test_shares_of_a_device_never_pass_the_whole(stack, jobs, client):
    def share(part):
        return jobs.submit(FOREVER, resources={"gpu": part, "gpu_type": "v100", **SMALL})

    running = [share(part) for part in (0.5, 0.7, 0.3, 0.5)]
    for job in running:
        jobs.await_line(job, "ready")
    got = [(each.gpus, each.share) for job in running for each in replicas_of(client, job)]
    assert got == [([0], 0.5), ([1], 0.7), ([1], 0.3), ([0], 0.5)]
    assert "0.7 GPU" in stack.cli("job", "get", running[1].id).stdout
    waiting = share(0.25)
    assert (
        client.jobs.why(waiting.id).reason == "Needs 0.25 GPU of type v100 on one node; the most free is 0, on node b."
    )
    client.jobs.stop(running[2].id)
    jobs.await_line(waiting, "ready")
    assert replicas_of(client, waiting)[0].gpus == [1]


def test_disk_is_reserved(jobs, client):
    resources = {"disk": "6Gi", "labels": {"zone": "west"}}
    first = jobs.submit(FOREVER, resources=resources)
    assert replicas_of(client, first)[0].disk == 6 * 2**30
    second = jobs.submit("true", resources=resources)
    why = client.jobs.why(second.id)
    assert ("6 GiB of disk" in why.reason, "is 4 GiB, on node a" in why.reason, why.waits_for) == (
        True,
        True,
        [first.id],
    )
    client.jobs.stop(first.id)
    assert jobs.wait(second).state == "succeeded"


def test_roles_with_different_resources_start_together(jobs, client, new_queue):
    queue = new_queue()
    roles = {"ps": {"resources": SMALL}, "worker": {"replicas": 3, "resources": {"gpu": 1, **SMALL}}}
    in_the_way = jobs.submit(FOREVER, resources={"gpu": 2})
    gang = jobs.submit(FOREVER, framework="custom", roles=roles, queue=queue)
    assert "there is room for 2 of those with 1 GPU" in client.jobs.why(gang.id).reason
    assert client.jobs.get(gang.id).attempts == []
    client.jobs.stop(in_the_way.id)
    got = [(each.name, len(each.gpus)) for each in replicas_of(client, gang)]
    assert got == [("worker-0", 1), ("worker-1", 1), ("worker-2", 1), ("ps-0", 0)]
    assert client.queues.get(queue).used == {"gpu": 3, "npu": 0, "cpu": 2, "memory": 2 * 2**30, "disk": 0}
    [placed] = [entry.message for entry in client.jobs.timeline(gang.id) if entry.type == "starting"]
    assert placed == "Placed 4 replicas (3 on node a, 1 on node b), with 3 GPUs, 2 CPUs, 2 GiB of memory in all."
    found = client.jobs.dry_run({"command": "true", "framework": "pytorch", "replicas": 2, "resources": {"gpu": 2}})
    assert (found.variables["WORLD_SIZE"], found.variables["RANK"]) == ("2", "0")


@pytest.mark.parametrize(
    ("keys", "field", "words"),
    [
        ({"resources": {"gpu": 1, "gpu_type": "h100"}}, "resources.gpu_type", "There is: a100-80gb, v100."),
        ({"resources": {"gpu_type": "a100"}}, "resources.gpu", "how many"),
        ({"resources": {"cluster": "far"}}, "resources.cluster", "There is: default."),
        ({"replicas": 3, "resources": {"gpu": 2}}, "replicas", "hold 2 of its 3 replicas"),
        ({"roles": {"ps": {"resources": {"npu": 4}}}}, "roles.ps.resources.npu", "has 2 NPUs"),
        (
            {"roles": {"ps": {"resources": {"labels": {"zone": "west"}}}, "worker": 2}, "resources": {"gpu": 2}},
            "roles",
            "`cpu` and `memory`",
        ),
    ],
)
def test_what_could_never_start_is_refused(jobs, keys, field, words):
    with pytest.raises(trainshed.BadInputError) as refusal:
        jobs.submit("true", framework="custom", **keys)
    [error] = refusal.value.errors
    assert (error.field, words in error.message) == (field, True), error.message


def test_a_quota_by_type_sends_a_job_to_another_type_and_usage_tells_them_apart(stack, jobs, client, name, npu_node):
    stack.cli(
        "queue", "create", name, "--quota", "gpu=3,gpu.a100=1", "--set", "lends=false", "--set", "npus_per_user=1"
    )
    for resources in ({"gpu": 2, "gpu_type": "a100"}, {"npu": 2}):
        with pytest.raises(trainshed.BadInputError) as refusal:
            jobs.submit("true", queue=name, resources=resources)
        assert refusal.value.code == "never_fits"
    running = [jobs.submit(FOREVER, queue=name, resources={device: 1}) for device in ("gpu", "gpu", "gpu", "npu")]
    assert [replicas_of(client, job)[0].node for job in running] == ["a", "b", "b", "c"]
    capped = jobs.submit("true", queue=name, resources={"npu": 0.5})
    assert "allows each user 1, and its owner is using 1" in client.jobs.why(capped.id).reason
    shown = [line.split() for line in stack.cli("queue", "get", name).stdout.splitlines()]
    assert ["GPU", "a100", "1", "of", "1"] in shown
    [used] = [row for row in client.queues.usage() if row.name == name]
    assert list(used.hours_by_type) == ["gpu.a100-80gb", "gpu.v100", "npu.910b"]
    assert used.gpu_hours + used.npu_hours == pytest.approx(sum(used.hours_by_type.values()))
    stack.cli("queue", "update", name, "--quota", "gpu.a100=")
    assert client.queues.get(name).quota == {"gpu": 3}
    client.queues.update(name, {"quota": None})


def test_npus_are_borrowed_and_taken_back(jobs, new_queue, npu_node):
    poor, rich = new_queue(quota={"npu.910b": 0}), new_queue(quota={"npu.910b": 2})
    borrower = jobs.submit(FOREVER, queue=poor, resources={"npu": 2}, preemptible=True, on_preempt="suspend")
    jobs.await_line(borrower, "ready")
    assert jobs.run("true", queue=rich, resources={"npu": 0.5}).state == "succeeded"
    reason = eventually(lambda: jobs.client.jobs.get(borrower.id).attempts[0].reason)  # it lets go before it ends
    assert "the state of an NPU cannot be moved" in reason


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"quota": {"gpus": 1}}, "Did you mean `gpu`"),
        ({"quota": {"gpu": "-1"}}, "Give gpu a number"),
        ({"quota": {"disk": 100}}, "Give disk a unit"),
        ({"clusters": ["far"]}, "There is no cluster `far`"),
    ],
)
def test_a_mistaken_setting_is_refused(new_queue, settings, words):
    with pytest.raises(trainshed.BadInputError, match=words):
        new_queue(**settings)
