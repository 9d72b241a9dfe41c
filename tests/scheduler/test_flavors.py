"""Named sets of resources."""

import pytest

import trainshed

pytestmark = pytest.mark.needs("three_nodes")


def got(job):
    [replica] = job.attempts[-1].replicas
    return replica.node, replica.cpu, len(replica.gpus + replica.npus)


def test_only_administrators_define_flavors_and_everyone_uses_them(stack, jobs, name, new_user):
    stack.cli("flavor", "set", f"TI.{name}", "cpu=2", "gpu=1", "gpu_type=v100", "--description", "One V100")
    assert "cpu=2 gpu=1 gpu_type=v100" in stack.cli("flavor", "list").stdout
    with stack.client(new_user()[1]) as member:
        assert member.flavors.get(f"ti.{name}").resources == {"cpu": 2, "gpu": 1, "gpu_type": "v100"}
        with pytest.raises(trainshed.ForbiddenError):
            member.flavors.set(name, {"cpu": 1})
        with pytest.raises(trainshed.ForbiddenError):
            member.flavors.delete(f"TI.{name}")
        job = member.jobs.submit({"command": "true", "resources": {"flavor": f"ti.{name}", "cpu": 3}})
    assert got(jobs.wait(job)) == ("b", 3, 1)
    assert job.spec["resources"]["flavor"] == f"TI.{name}"


def test_an_unknown_flavor_gets_a_hint(jobs, client, name):
    client.flavors.set(name, {"cpu": 1})
    with pytest.raises(trainshed.BadInputError, match=f"Did you mean `{name}`") as refusal:
        jobs.submit("true", framework="custom", roles={"ps": {"resources": {"flavor": name[:-1]}}})
    assert (refusal.value.code, refusal.value.errors[0].field) == ("unknown_flavor", "roles.ps.resources.flavor")


def test_a_job_outlives_its_flavor_and_a_new_one_replaces_its_resources(jobs, client, name, npu_node):
    client.flavors.set(f"{name}-gpu", {"cpu": 3, "gpu": 2, "gpu_type": "a100"})
    client.flavors.set(f"{name}-npu", {"npu": 1})
    job = jobs.run("false", resources={"flavor": f"{name}-gpu"}, resumable=True)
    client.flavors.delete(f"{name}-gpu")
    assert got(jobs.wait(client.jobs.resume(job.id))) == got(jobs.wait(client.jobs.clone(job.id))) == ("a", 3, 2)
    change = {"resources": {"flavor": f"{name}-npu"}}
    assert got(jobs.wait(client.jobs.clone(job.id, overrides=change))) == ("c", 2, 1)
    assert got(jobs.wait(client.jobs.resume(job.id, overrides=change))) == ("c", 2, 1)


def test_a_model_may_default_to_a_flavor_and_its_limits_hold_for_any(jobs, client, name):
    for size in (1, 2):
        client.flavors.set(f"{name}-{size}", {"gpu": size, "gpu_type": "v100", "cpu": 2})
    rules = {"default": {"flavor": f"{name}-1"}, "min": {"gpu": 1, "cpu": 1}, "max": {"gpu": 1}}
    client.models.register({"name": name, "training": {"command": "true; true", "resources": rules}})
    sweep = client.sweeps.submit({"model": name}, {"n": [1, 2]})
    assert [got(jobs.wait(job)) for job in sweep.jobs] == [("b", 2, 1)] * 2
    large = {"resources": {"flavor": f"{name}-2"}}
    for keys in (large, {"framework": "custom", "roles": {"worker": large}}):
        with pytest.raises(trainshed.BadInputError, match="permits at most 1"):
            client.jobs.submit({"model": name, **keys})
