"""Volcengine job files become native ones."""

import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from trainshed import BadInputError, NameMapping, Storage
from trainshed._job_file import WrittenFile
from trainshed._site import Site
from trainshed._volcengine.export import task_file
from trainshed._volcengine.job_file import checked_conversion, job_for_local_run
from trainshed._volcengine.policies import policies
from trainshed._volcengine.task import Task
from trainshed_proto.documents import dump_document, parse_document, parse_overrides
from trainshed_proto.mappings import NewNameMapping
from trainshed_proto.spec import JobSpec
from trainshed_proto.validation import validate

SAMPLE = Path(__file__).parents[1] / "samples/volcengine.yaml"
NOW = datetime.now(UTC)


def site(*mappings, storages=(), **known):
    stored = [NameMapping(kind=kind, source=source, target=to, created_at=NOW) for kind, source, to in mappings]
    usual = {"users": [], "everyone": True, "read_only": False, "created_at": NOW}
    return Site(stored, storages=[Storage(**usual | each) for each in storages], **known)


SITE = site(("storage", "vepfs-1", "nas/shared"), storages=[{"name": "nas", "folder": "/mnt/nas"}])


def convert(on=SITE, **keys):
    return checked_conversion(WrittenFile({"Entrypoint": "true", **keys}), on)


def resources(on=SITE, **role):
    return convert(on, TaskRoleSpecs=[role]).job.get("resources")


def test_everything_that_has_a_meaning_is_mapped_and_the_rest_is_listed():
    conversion = checked_conversion(WrittenFile.load(SAMPLE), SITE)
    assert conversion.job == {
        "name": "poems_007",
        "description": "写诗",
        "tags": ["poems", "2024"],
        "layout": "volcengine",
        "queue": "default",
        "environment": "pytorch",
        "code": "./src",
        "code_mount": "/root/code/src",
        "command": "torchrun --nnodes $MLP_WORKER_NUM /root/code/src/train.py --lr 1e-3",
        "framework": "pytorch",
        "replicas": 2,
        "resources": {"gpu": 1},
        "mounts": {"/data": {"storage": "nas", "path": "shared/team", "read_only": False}},
        "env": {"RATIO": "1.10"},
        "secret_env": {"HF_TOKEN": "hunter2"},
        "priority": 6,
        "preemptible": True,
        "on_preempt": "requeue",
        "retry": {"max": 4, "interval": "1m30s", "when": ["failed", "hang"]},
        "watch": {"diagnose": True, "hang": "15m"},
        "max_runtime": "5d",
        "visibility": {"users": ["li"]},
    }
    ignored = [key.split()[0] for key in conversion.ignored]
    assert ignored == ["CacheType", "RetryOptions.EnableReserveResourceOnRetry", "Envs.CUDA_VISIBLE_DEVICES"]
    assert "`pytorch` preset" in conversion.notices[0]
    assert not conversion.unmapped


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: f"# 陳氏的任務\n{text}".encode("gbk"),
        lambda text: text.encode("utf-16"),
        lambda text: re.sub(r": ([\d.]+|true|false)$", r': "\1"', text, flags=re.M).encode(),
        lambda text: (
            text.replace("true", "True").replace("ImageUrl", "Image").replace("TensorBoard", "Tensorboard").encode()
        ),
    ],
)
def test_however_it_was_saved_it_is_the_same_job(save):
    saved = WrittenFile(parse_document(save(SAMPLE.read_text(encoding="utf-8"))), SAMPLE)
    assert checked_conversion(saved, SITE) == checked_conversion(WrittenFile.load(SAMPLE), SITE)


def test_an_exported_file_converts_to_the_same_job():
    for job in (
        checked_conversion(WrittenFile.load(SAMPLE, {"code": {"upload": "u-1"}}), SITE).job,
        {"name": "n", "command": "true", "preemptible": True, "on_preempt": "suspend", "retain": "5m"},
        {"name": "n", "command": "true", "resumable": True, "retry": False, "on_time_limit": "requeue"},
        {"name": "n", "command": "true", "hyperparameters": {"lr": "1"}, "resources": {"gpu": 1, "gpu_type": "a100"}},
    ):
        spec = validate(JobSpec, {"replicas": 1} | job | {"code": {"upload": "u-1"}}).to_document()
        exported = parse_document(dump_document(task_file(spec)).encode())
        known = site(("image", "pytorch", "pytorch"), storages=[{"name": "nas", "folder": "/mnt/nas"}])
        assert validate(JobSpec, checked_conversion(WrittenFile(exported), known).job).to_document() == spec


def test_a_native_file_is_left_alone_even_with_a_typo():
    assert checked_conversion(WrittenFile({"command": "true"}), SITE).job == {"command": "true"}
    with pytest.raises(BadInputError, match="entrypoint: Unknown key"):
        checked_conversion(WrittenFile({"entrypoint": "true"}), SITE)


def test_every_unknown_name_is_reported_at_once_with_its_mend_and_set_mends_it():
    unknown = {
        "ResourceGroupID": "r-1",
        "Image": "team-x/net:1",
        "TaskRoleSpecs": [{"Flavor": "ml.zz9.xlarge"}],
        "Storages": [{"Type": "Tos", "Bucket": "corpus", "MountPath": "/data00"}],
    }
    messages = {error.field: error.message for error in convert(**unknown).unmapped}
    assert "mapping add queue r-1 TARGET" in messages["ResourceGroupID"]
    assert "mapping add image team-x/net:1 TARGET" in messages["Image"]
    assert "mapping add flavor ml.zz9.xlarge TARGET" in messages["TaskRoleSpecs.0.Flavor"]
    assert "mapping add storage corpus TARGET" in messages["Storages.0"]
    advised = [
        re.search("--set (.*)`", message)[1].replace("=NAME", "=x").replace("=N", "=2") for message in messages.values()
    ]
    mended = convert(**unknown, **parse_overrides(advised))
    assert not mended.unmapped
    assert [mended.job[key] for key in ("queue", "environment", "resources")] == ["x", "x", {"cpu": "2"}]
    assert mended.job["mounts"] == {"/data00": {"storage": "x", "path": "", "read_only": False}}


def test_a_names_own_mapping_beats_a_namesake_which_beats_the_longest_pattern():
    known = site(("queue", "*", "rest"), ("queue", "q-*", "short"), ("queue", "a", "own"), queues=["a", "q-b"])
    queues = [convert(known, ResourceQueueName=name).job["queue"] for name in ("a", "q-b", "q-c", "队列 1")]
    assert queues == ["own", "q-b", "short", "rest"]


def test_flavors():
    assert resources(Flavor="ml.g1e.xlarge") == {"cpu": 4, "memory": "16Gi"}
    assert resources(Flavor="ml.c1ie.large") == {"cpu": 2, "memory": "4Gi"}
    assert resources(Flavor="ml.pni2.14xlarge") == {"gpu": 4}
    assert resources(Flavor="ml.hpcpni2.28xlarge") == {"gpu": 8}
    assert resources(Flavor="ml.g1v.2xlarge", GpuRate="0.125") == {"gpu": 0.13}
    assert resources(Flavor="custom", ResourceSpec={"CPU": "3.000", "Memory": 6, "GPU Num": 1}) == {
        "cpu": 3,
        "memory": "6Gi",
        "gpu": 1,
    }
    known = site(("flavor", "ml.pni2.*", "big"), ("flavor", "Tesla-A100", "gpu_type=a100"), flavors=["ml.g1e.xlarge"])
    assert resources(known, Flavor="ml.pni2.14xlarge") == {"flavor": "big"}
    assert resources(known, Flavor="ml.g1e.xlarge") == {"flavor": "ml.g1e.xlarge"}
    assert resources(known, FlexibleResourceClaim={"GpuCount": 2, "GpuType": "Tesla-A100"}) == {
        "gpu_type": "a100",
        "gpu": 2,
    }


def test_roles_keep_their_own_flavors():
    roles = [
        {"RoleName": "PS", "Flavor": "ml.c1e.large"},
        {"RoleName": "worker", "RoleReplicas": 3, "Flavor": "ml.g1v.2xlarge"},
    ]
    job = convert(Framework="TensorFlow PS", TaskRoleSpecs=roles).job
    assert job["framework"] == "tensorflow"
    assert job["roles"] == {
        "ps": {"replicas": 1, "resources": {"cpu": 2, "memory": "4Gi"}},
        "worker": {"replicas": 3, "resources": {"gpu": 1}},
    }


@pytest.mark.parametrize(
    "image", ["team-cn-beijing.cr.volces.com/a/b:1", "ccr.ccs.tencentyun.com/a/b", "a/b:1", "${image}"]
)
def test_no_cloud_registry_is_named_unasked(image):
    conversion = convert(ImageUrl=image)
    assert [error.field for error in conversion.unmapped] == ["ImageUrl"]
    assert isinstance(conversion.job["environment"], str)


def test_a_registrys_token_goes_to_that_registry_alone():
    keys = {"ImageUrl": "registry.lab:5000/net:1", "ImageCredential": {"RegistryUsername": "u", "RegistryToken": "t"}}
    assert convert(**keys).job["environment"] == {"image": keys["ImageUrl"], "username": "u", "password": "t"}
    elsewhere = convert(site(("image", "*", "other.lab/net:1")), **keys)
    assert elsewhere.job["environment"] == {"image": "other.lab/net:1"}
    assert elsewhere.ignored == ["ImageCredential"]
    assert elsewhere.holds_secrets


def test_a_bucket_is_found_by_its_address_and_is_read_only():
    known = site(("storage", "Vepfs", "none"), storages=[{"name": "corpora", "s3": "s3://team/text"}])
    storages = [
        {"Type": "Tos", "Bucket": "team", "Prefix": "/text/news/", "MountPath": "/a"},
        {"Type": "Vepfs", "MountPath": "/b"},
    ]
    conversion = convert(known, Storages=storages)
    assert conversion.job["mounts"] == {"/a": {"storage": "corpora", "path": "news", "read_only": True}}
    assert "/a is read-only" in conversion.notices[0]
    assert conversion.ignored == ["Storages.1 (Vepfs is mapped to none)"]


@pytest.mark.parametrize(
    ("path", "command", "mount", "name"),
    [
        ("src", "true", "/root/code/src", None),
        ("src/", "python /root/code/a.py", "/root/code", None),
        ("src/", "cd /root/code/src; python a.py", "/root/code", "src"),
        ("src/.", "true", "/root/code", None),
        ("src/a.py", "true", "/root/code", None),
    ],
)
def test_a_trailing_slash_means_the_contents(tmp_path, monkeypatch, path, command, mount, name):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/a.py").touch()
    monkeypatch.chdir(tmp_path)
    job = checked_conversion(
        WrittenFile({"Entrypoint": command, "UserCodePath": path}, tmp_path / "jobs/a.yaml"), SITE
    ).job
    assert (job["code_mount"], job.get("code_name")) == (mount, name)
    assert Path(job["code"]) == tmp_path / path


def test_preemption_without_its_retry_policy_stops_the_job():
    job = convert(Preemptible=True, RetryOptions={"EnableRetry": False, "PolicySets": ["InstanceReclaimed"]}).job
    assert (job["on_preempt"], "retry" in job) == ("stop", False)


def test_zero_disables_and_units_are_allowed():
    assert policies(validate(Task, {"DelayExitTimeSeconds": 120}), print)["retain"] == "2m"
    assert "max_runtime" not in convert(ActiveDeadlineSeconds=0).job | convert(ActiveDeadlineSeconds=-1).job
    assert convert(ActiveDeadlineSeconds="12h").job["max_runtime"] == "12h"
    assert convert(ActiveDeadlineSeconds=90061).job["max_runtime"] == "90061"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"Entrypoint": "", "TaskName": "a"}, "Entrypoint: This is required"),
        ({"Framework": "Caffe"}, "Framework: `Caffe` is not known"),
        ({"Priority": 12}, "comes from Priority"),
        ({"TaskRoleSpecs": [{"RoleReplicas": "two"}]}, "TaskRoleSpecs.0.RoleReplicas: Give a whole number"),
        ({"TaskRoleSpecs": [{}, {}]}, "`worker` is given twice"),
        ({"Storages": [{"Type": "Nas"}]}, "Storages.0.MountPath: This is required"),
        ({"Envs": [{"Name": "a b"}]}, "comes from Envs"),
        ({"UserCodePath": "tos://bucket/code"}, "Only local code"),
    ],
)
def test_an_error_names_the_key_that_was_written(keys, message):
    with pytest.raises(BadInputError, match=message):
        convert(**keys)


def test_a_local_run_needs_no_mapping():
    keys = {
        "Entrypoint": "true",
        "ResourceQueueID": "q-1",
        "ImageUrl": "a/b",
        "TaskRoleSpecs": [{"Flavor": "ml.zz.large"}],
    }
    spec = job_for_local_run(WrittenFile(keys)).job()
    assert (spec.queue, spec.environment, spec.resources.flavor) == ("default", None, None)


@pytest.mark.parametrize(
    ("kind", "target"), [("flavor", "cpus=2"), ("queue", "a b"), ("image", "https://a"), ("storage", "a/../b")]
)
def test_a_target_must_suit_its_kind(kind, target):
    with pytest.raises(BadInputError, match="target: Give "):
        validate(NewNameMapping, {"kind": kind, "source": "x", "target": target})
