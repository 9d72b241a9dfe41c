"""The folders, variables and arguments of each layout."""

import json
from pathlib import PurePosixPath
from typing import get_args

import pytest

from trainshed_launch.compose import compose
from trainshed_launch.layouts.catalogue import LAYOUTS
from trainshed_launch.layouts.checks import check_layout
from trainshed_launch.roles import roles_of
from trainshed_proto.errors import BadInputError
from trainshed_proto.inputs import JobInputs
from trainshed_proto.launch import Allocation, Endpoint, Launch, Peer, ReplicaId
from trainshed_proto.spec import JobSpec, Layout
from trainshed_proto.validation import validate

OBS, INPUTS = "s3://trainshed_job", "/home/ma-user/modelarts/inputs"
WEIGHTS = {"job": "t-1", "path": "epoch/last.ckpt"}


def spec_of(layout, **keys):
    return validate(JobSpec, {"layout": layout, "command": "python train.py", **keys})


def launch_spec_of(layout, *, rank=0, inputs=None, devices=None, one_node=False, **keys):
    spec, allocation = spec_of(layout, **keys), Allocation(cpu=1.5, memory=2**30, **devices or {})
    replicas = [(role.name, index) for role in roles_of(spec) for index in range(role.replicas)]
    peers = [
        Peer(role=role, index=index, node=f"n{number}", allocation=allocation)
        for number, (role, index) in enumerate(replicas)
    ]
    for number, peer in enumerate(peers):
        peer.endpoint = Endpoint(address=f"10.0.0.{1 if one_node else number + 1}", first_port=100 + number)
    replica = ReplicaId(job_id="t-9", attempt=1, role=peers[rank].role, index=peers[rank].index)
    inputs = JobInputs.model_validate(inputs or {})
    launch = Launch(replica=replica, owner="me", spec=spec, inputs=inputs, allocation=allocation, peers=peers)
    return compose(launch, PurePosixPath("/"))


def targets(launch_spec, volume):
    return [str(mount.target) for mount in launch_spec.mounts if mount.volume == volume]


def test_every_name_has_a_layout():
    assert set(get_args(Layout)) == set(LAYOUTS)


@pytest.mark.parametrize(
    ("layout", "kind", "expected"),
    [
        ("openi", "training", {"ckpt_url": "/pretrainmodel/last.ckpt"}),
        ("openi", "evaluation", {"modelname": "last.ckpt"}),
        ("c2net", "training", {"ckpt_url": "/tmp/pretrainmodel/last.ckpt"}),
        ("c2net", "evaluation", {"ckpt_url": "/tmp/pretrainmodel/last.ckpt", "modelname": "last.ckpt"}),
        (
            "openi-npu",
            "evaluation",
            {
                "data_url": f"{OBS}/data/train/",
                "result_url": f"{OBS}/output/",
                "ckpt_url": f"{OBS}/pretrained/last.ckpt",
                "device_target": "CPU",
            },
        ),
        (
            "c2net-npu",
            "training",
            {
                "multi_data_url": json.dumps([{"dataset_name": "a.zip", "dataset_url": f"{OBS}/data/train/a.zip"}]),
                "train_url": f"{OBS}/output/",
                "ckpt_url": f"{OBS}/pretrained/last.ckpt",
                "device_target": "CPU",
            },
        ),
        (
            "modelarts",
            "training",
            {
                "data_url": f"{INPUTS}/data_url_0",
                "train_url": "/home/ma-user/modelarts/outputs/train_url_0",
                "ckpt_url": f"{INPUTS}/ckpt_url_1/last.ckpt",
            },
        ),
        ("volcengine", "training", {}),
        ("ti", "training", {}),
        ("sagemaker", "training", {}),
    ],
)
def test_a_script_gets_no_argument_that_its_platform_would_not_pass(layout, kind, expected):
    launch_spec = launch_spec_of(layout, kind=kind, datasets={"train": "a"}, pretrained=WEIGHTS)
    assert dict(word[2:].split("=", 1) for word in launch_spec.arguments) == expected


@pytest.mark.parametrize("layout", get_args(Layout))
@pytest.mark.parametrize(
    ("framework", "roles"),
    [
        *((name, {"worker": 2}) for name in ("custom", "pytorch", "mpi")),
        ("tensorflow", {"chief": 1, "ps": 1}),
        ("mindspore", {"scheduler": 1, "worker": 1}),
        *((name, {"scheduler": 1, "server": 1, "worker": 1}) for name in ("mxnet", "byteps")),
    ],
)
def test_any_layout_keeps_what_any_framework_gives(layout, framework, roles):
    for rank in range(sum(roles.values())):
        native, other = (
            launch_spec_of(each, rank=rank, framework=framework, roles=roles) for each in ("native", layout)
        )
        assert native.variables.keys() <= other.variables.keys()
        meeting = [name for name in native.variables if name.startswith(("MASTER_", "DMLC_", "MS_", "TF_", "RANK"))]
        assert all(native.variables[name] == other.variables[name] for name in meeting)
        assert len({mount.target for mount in other.mounts}) == len(other.mounts)


def test_a_dataset_is_called_after_its_archive_then_its_name_then_its_channel():
    datasets = {"a": "x@2", "b": "digits@1", "c": {"upload": "u"}, "d": {"storage": "nas", "path": "in/手写.ZIP"}}
    launch_spec = launch_spec_of("openi", datasets=datasets, inputs={"archives": {"a": "mnist_0.73.pkl.tar.gz"}})
    folders = [targets(launch_spec, f"data/{channel}")[0] for channel in datasets]
    assert folders == ["/dataset/mnist_0.73.pkl", "/dataset/digits", "/dataset/c", "/dataset/手写"]
    assert targets(launch_spec_of("openi", datasets={"old": "x@1", "new": "x@2"}), "data/new")[0] == "/dataset/new"


def test_c2net_names_the_code_after_its_repository():
    launch_spec = launch_spec_of("c2net", code={"git": "https://git.example.com/me/MNIST_Example.git"})
    assert str(launch_spec.workdir) == "/tmp/code/mnist_example"


def test_modelarts_channels_can_be_renamed_and_come_as_variables():
    keys = {"datasets": {"a": "x", "val_url": "y"}, "hyperparameters": {"amp": "false", "mode": "no"}}
    assert launch_spec_of("modelarts-obs", **keys).arguments == [
        *(f"--data_url={OBS}/data/a/", f"--val_url={OBS}/data/val_url/", f"--train_url={OBS}/output/"),
        *("--amp=False", "--mode=no"),
    ]
    launch_spec = launch_spec_of("modelarts", arguments={"datasets": {"a": "x/../y"}, "as_variables": True}, **keys)
    assert launch_spec.arguments == ["--amp=False", "--mode=no"]
    assert (launch_spec.variables["x/../y"], launch_spec.variables["val_url"]) == (
        f"{INPUTS}/x_.._y_0",
        f"{INPUTS}/val_url_1",
    )


@pytest.mark.parametrize("layout", ["modelarts", "modelarts-obs", "openi-npu", "c2net-npu"])
@pytest.mark.parametrize("framework", ["custom", "mindspore"])
def test_on_ascend_the_command_runs_once_for_each_card(layout, framework):
    launch_spec = launch_spec_of(layout, rank=1, framework=framework, replicas=2, devices={"npus": [4, 5]})
    assert [(own["RANK_ID"], own["ASCEND_DEVICE_ID"]) for own in launch_spec.processes] == [("2", "0"), ("3", "1")]
    table = json.loads(launch_spec.files[PurePosixPath("/user/config/jobstart_hccl.json")])
    assert (launch_spec.variables["RANK_SIZE"], table["server_count"]) == ("4", "2")
    assert ("--device_target=Ascend" in launch_spec.arguments) == layout.endswith("-npu")


def test_modelarts_counts_pytorch_ranks_in_nodes_unless_something_else_starts_them():
    keys = {"rank": 1, "framework": "pytorch", "replicas": 2}
    assert launch_spec_of("modelarts", **keys).arguments[1:] == [
        "--init_method=tcp://10.0.0.1:100",
        "--rank=1",
        "--world_size=2",
    ]
    assert len(launch_spec_of("modelarts", command="torchrun train.py", **keys).arguments) == 1
    started = launch_spec_of("modelarts", processes_per_replica=2, **keys)
    assert [(own["RANK"], own["RANK_ID"]) for own in started.processes] == [("2", "2"), ("3", "3")]


@pytest.mark.parametrize(
    ("text", "argument", "variable"),
    [
        ("1e-3", "1e-3", "0.001"),
        ("007", "007", "007"),
        ("true", "True", "true"),
        ("True", "True", "True"),
        ("null", "", ""),
        ('"1"', "1", "1"),
        ('[1, "a"]', "[1, 'a']", '[1,"a"]'),
        ('{"b": 2, "a": 1}', "a=1,b=2", '{"a":1,"b":2}'),
        *((odd, odd, odd) for odd in ("NaN", "1e999", r'"\u0000"', r'"\ud800"', "[" * 5000, "$(x) 'y'")),
    ],
    ids=range(14),
)
def test_sagemaker_reads_values_as_json(text, argument, variable):
    launch_spec = launch_spec_of("sagemaker", hyperparameters={"my-key": text})
    assert (launch_spec.arguments, launch_spec.variables["SM_HP_MY-KEY"]) == (["--my-key", argument], variable)
    assert json.loads(launch_spec.files[PurePosixPath("/opt/ml/input/config/hyperparameters.json")]) == {"my-key": text}


def test_ti_sorts_arguments_and_withholds_its_own():
    values = {"z": 1, "lr": 2, "ti_mpi_custom_mpi_options": "\"-x A='b c'\"", "ti_container_log_level": 10}
    launch_spec = launch_spec_of("ti", hyperparameters=values, datasets={"test": "a", "held-out": "b"})
    assert (launch_spec.arguments, launch_spec.mpirun_options) == (["--lr", "2", "-z", "1"], ["-x", "A=b c"])
    assert {
        name: launch_spec.variables[f"TM_{name}"] for name in ("HPS", "CHANNELS", "CHANNEL_HELD-OUT", "LOG_LEVEL")
    } == {
        "HPS": '{"lr":2,"z":1}',
        "CHANNELS": '["held-out","test"]',
        "CHANNEL_HELD-OUT": "/opt/ml/input/data/held-out",
        "LOG_LEVEL": "10",
    }
    assert launch_spec_of("ti", hyperparameters=values, command="train").arguments == []


def test_servers_are_not_among_sagemakers_hosts_and_tensorflow_gets_a_model_dir():
    keys = {"framework": "tensorflow", "roles": {"chief": 1, "worker": 1, "ps": 2}}
    launch_spec = launch_spec_of("sagemaker", rank=3, command="python -u ./src/fit.py", **keys)
    facts = json.loads(launch_spec.variables["SM_TRAINING_ENV"])
    assert (facts["hosts"], facts["current_host"], facts["is_master"]) == (["algo-1", "algo-2"], "algo-2", False)
    assert (facts["user_entry_point"], launch_spec.arguments) == ("src/fit.py", ["--model_dir", "/opt/ml/model"])
    assert launch_spec_of("sagemaker", environment="tensorflow", hyperparameters={"model_dir": "False"}).arguments == []


def test_volcengine_describes_each_role():
    roles = {"scheduler": 1, "server": 1, "worker": 2}
    variables = launch_spec_of("volcengine", rank=3, framework="byteps", roles=roles, devices={"gpus": [3]}).variables
    expected = {"ROLE": "WORKER", "ROLE_INDEX": "1", "HOST": "10.0.0.4", "SERVER_0_PORT": "101", "TASK_OWNER": "me"}
    expected |= {"WORKER_ALL_HOSTS": "10.0.0.3,10.0.0.4", "WORKER_MEM": "1024", "WORKER_GPU": "1", "WORKER_CPU": "2"}
    assert {name: variables[f"MLP_{name}"] for name in expected} == expected


def test_volcengines_hostfile_has_addresses_unless_workers_share_one():
    keys = {"framework": "mpi", "replicas": 2, "devices": {"gpus": [0, 1]}}
    launch_spec = launch_spec_of("volcengine", **keys)
    assert launch_spec.files[PurePosixPath("/root/mpi_hostfile")] == "10.0.0.1 slots=2\n10.0.0.2 slots=2\n"
    assert launch_spec.variables["MLP_MPI_NP"] == "4"
    assert launch_spec_of("volcengine", one_node=True, **keys).variables["MLP_MPI_HOSTS"] == "worker-0:2,worker-1:2"


@pytest.mark.parametrize("point", ["/data", "/output/x", "/cache", "/tmp", "/root/.cache/hub", "/root/code/data"])
def test_under_volcengine_our_own_folders_make_way_for_a_storage(point):
    check_layout(spec_of("volcengine", mounts={point: {"storage": "nas"}}, datasets={"train": "a"}))


@pytest.mark.parametrize(
    ("layout", "keys", "complaint"),
    [
        ("openi", {"mounts": {"/model/x": {"storage": "nas"}}}, "mounts./model/x: The job needs /model "),
        ("ti", {"mounts": {"/opt/ml": {"storage": "nas"}}}, "mounts./opt/ml: "),
        ("volcengine", {"mounts": {"/root": {"storage": "nas"}}}, "needs /root/code "),
        ("native", {"code_mount": "/src"}, "code_mount: "),
        ("c2net", {"code_name": ".."}, "code_name: "),
        ("modelarts", {"command": "python train.py | tee log"}, "command: .*Write {hyperparameters}"),
        ("ti", {"hyperparameters": {"ti_mpi_custom_mpi_options": "-x 'A"}}, "ti_mpi_custom_mpi_options: No closing"),
    ],
)
def test_what_a_layout_cannot_do_is_refused(layout, keys, complaint):
    with pytest.raises(BadInputError, match=complaint):
        check_layout(spec_of(layout, **keys))


def test_moxing_knows_the_addresses_of_the_jobs_storages():
    mounts = {"/obs/old-bucket": {"storage": "nas", "read_only": False}, "/mnt/a": {"storage": "s3", "path": "a"}}
    inputs = {"mounts": {"/mnt/a": {"storage": "s3", "path": "a", "s3": "s3://team/corpora"}}}
    files = launch_spec_of("modelarts", mounts=mounts, inputs=inputs).files
    table = json.loads(files[PurePosixPath("/opt/trainshed/job/lib/moxing/addresses.json")])
    assert table["old-bucket"] == {"folder": "/obs/old-bucket", "writable": True, "saved": False}
    assert table["team/corpora/a"] == {"folder": "/mnt/a", "writable": False, "saved": False}
