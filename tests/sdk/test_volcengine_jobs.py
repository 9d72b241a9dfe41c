"""Volcengine job files, mappings and the `volc` program, on the real stack."""

import json
import re
import textwrap

import pytest

import trainshed
from tests.harness import eventually

pytestmark = pytest.mark.needs("one_node")

JOB_FILE = """
    # 两个实例
    TaskName: "{name}"
    Entrypoint: bash /root/code/src/run.sh
    Args: "--lr 1.10"
    UserCodePath: ./src
    RemoteMountCodePath: /root/code/
    Envs:
      - {{Name: TOKEN, Value: "hunter2", IsPrivate: true}}
    ImageUrl: {name}-cn-beijing.cr.volces.com/team/net:1
    ResourceQueueID: q-{name}
    Framework: Custom
    TaskRoleSpecs:
      - {{RoleName: worker, RoleReplicas: "2", Flavor: ml.{name}.xlarge}}
    CacheType: Cloudfs
    Storages:
      - {{Type: Tos, Bucket: {name}-bucket, Prefix: /text/, MountPath: /data, ReadOnly: true}}
"""


@pytest.fixture
def job_file(tmp_path, name):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/run.sh").write_text(
        'echo "$MLP_ROLE $MLP_ROLE_INDEX/$MLP_WORKER_NUM $* ${#TOKEN} $(cat /data/poem)"'
    )
    (tmp_path / "job.yaml").write_bytes(textwrap.dedent(JOB_FILE.format(name=name)).replace("\n", "\r\n").encode("gbk"))
    return tmp_path / "job.yaml"


@pytest.fixture
def mapped(client, name, tmp_path):
    (tmp_path / "nas/text").mkdir(parents=True)
    (tmp_path / "nas/text/poem").write_text("spring")
    client.storages.add(name, folder=tmp_path / "nas", everyone=True)
    client.mappings.add("storage", f"{name}-bucket", name)
    client.mappings.add("queue", f"q-{name}", "default")
    client.mappings.add("image", f"{name}-*", "none")
    client.mappings.add("flavor", f"ml.{name}.xlarge", "cpu=0.5,memory=256Mi")


@pytest.fixture
def volc(stack, tmp_path):
    def run(*arguments, **options):
        return stack.cli("compat", "--", "volc", "ml_task", *arguments, cwd=tmp_path, **options)

    return run


def test_administrators_keep_mappings_and_everyone_reads_them(stack, client, http, new_user, name):
    image = f"host.example/{name}/a b:1"
    stack.cli("mapping", "add", "image", image, "sklearn")
    client.mappings.add("image", image, "pytorch")
    client.mappings.add("queue", name, "default")
    first = http.get("/mappings", params={"limit": 1}).json()
    second = http.get("/mappings", params={"limit": 1000, "cursor": first["next_cursor"]}).json()
    assert [each["source"] for each in first["items"] + second["items"]] == [
        each.source for each in client.mappings.list()
    ]
    with stack.client(new_user()[1]) as user:
        assert [each.target for each in user.mappings.list(kind="image") if name in each.source] == ["pytorch"]
        with pytest.raises(trainshed.ForbiddenError):
            user.mappings.add("image", image, "none")
        with pytest.raises(trainshed.ForbiddenError):
            user.mappings.delete("image", image)
    with pytest.raises(trainshed.BadInputError, match="Did you mean `flavor`"):
        client.mappings.add("flavour", "a", "b")
    client.mappings.delete("image", image)
    with pytest.raises(trainshed.NotFoundError):
        client.mappings.delete("image", image)


def test_a_file_is_refused_with_advice_until_its_names_are_mapped(stack, client, job_file, name, request):
    with pytest.raises(trainshed.BadInputError) as refusal:
        client.jobs.submit(job_file)
    assert refusal.value.code == "unmapped"
    assert re.findall(r"mapping add (\w+)", refusal.value.detail) == ["queue", "image", "flavor", "storage"]
    request.getfixturevalue("mapped")
    converted = stack.cli("job", "convert", job_file)
    assert converted.stderr == "Ignored: CacheType.\n"
    job_file.with_name("native.yaml").write_text(converted.stdout)
    assert client.jobs.dry_run(job_file.with_name("native.yaml")).spec == client.jobs.dry_run(job_file).spec
    client.mappings.add("flavor", f"ml.{name}.xlarge", "cpu=64")
    with pytest.raises(trainshed.BadInputError, match=r"comes from TaskRoleSpecs.*mapping add flavor"):
        client.jobs.submit(job_file)


def test_a_file_with_a_private_variable_does_not_travel_with_the_code(client, jobs, tmp_path):
    keys = {
        "Entrypoint": "ls /root/code",
        "UserCodePath": "./",
        "Envs": [{"Name": "A", "Value": "xyz", "IsPrivate": True}],
    }
    (tmp_path / "job.json").write_text(json.dumps(keys))
    (tmp_path / "train.py").touch()
    assert jobs.printed(jobs.wait(client.jobs.submit(tmp_path / "job.json"))) == ["train.py"]


def test_volc_submits_reports_and_exports(client, jobs, volc, job_file, mapped, name, tmp_path):
    submitted = volc("submit", f"--conf={job_file.name}", "--args=--epochs", "-a", "2", "--set", "Priority=6").stdout
    job_id = re.fullmatch(r"创建任务成功,task_id=(t-\d{14}-\w{5})\n", submitted)[1]
    expected = [f"WORKER {index}/2 --epochs 2 7 spring" for index in (0, 1)]
    assert sorted(jobs.printed(client.jobs.wait(job_id, timeout=120))) == expected
    [task] = json.loads(volc("get", "--id", job_id, "--output", "json").stdout)
    assert [task[key] for key in ("JobId", "JobName", "Status", "Priority")] == [job_id, name, "Success", 6]
    assert [(role["RoleName"], role["RoleReplicas"]) for role in task["TaskRoleSpecs"]] == [("worker", 2)]
    listed = volc("list", "-s", "Initialized,Success", "-n", name, "-o", "json", "--format", "JobId=id,Status")
    assert listed.stdout == f'[{{"id":"{job_id}","Status":"Success"}}]\n'
    assert volc("logs", "-t", job_id, "-i", "worker_1").stdout.splitlines() == expected[1:]
    volc("export", "--task", job_id, "--config", "--code")
    again = client.jobs.dry_run(tmp_path / f"{job_id}.yaml").spec
    assert again | {"code_name": None} == client.jobs.dry_run(client.jobs.get(job_id).spec).spec | {"code_name": None}


@pytest.mark.slow
def test_volc_follows_links_and_cancels(stack, client, jobs, volc, new_user, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "outside").write_text("linked\n")
    (tmp_path / "src/link").symlink_to(tmp_path / "outside")
    (tmp_path / "job.yaml").write_text("Entrypoint: cat /root/code/link; sleep 600\nPreemptible: true")
    submitted = volc("submit", "-c", "job.yaml", "--cp", "src/", "-L", "--preemptible=false", "--output", "json")
    job = client.jobs.get(json.loads(submitted.stdout)["Id"])
    assert not job.spec["preemptible"]
    jobs.await_line(job, "linked")
    assert f"{job.id}-worker-0" in volc("instance", "list", "-i", job.id).stdout
    volc("cancel", "--id", job.id)
    eventually(lambda: client.jobs.get(job.id).state == "stopped")
    with stack.client(new_user()[1]) as other, pytest.raises(trainshed.NotFoundError):
        other.uploads.download(job.spec["code"]["upload"], tmp_path / "taken")
