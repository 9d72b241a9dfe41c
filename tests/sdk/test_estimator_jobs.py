"""What an estimator's arguments come to."""

import pytest

from trainshed._site import Site
from trainshed.estimator import Estimator, MXNet, PyTorch, SKLearn
from trainshed_launch.roles import check_roles, roles_of
from trainshed_proto.spec import JobSpec
from trainshed_proto.validation import validate


@pytest.fixture(autouse=True)
def script(tmp_path, monkeypatch):
    (tmp_path / "my train.py").touch()
    monkeypatch.chdir(tmp_path)


def spec_of(estimator):
    spec = validate(JobSpec, estimator._job(Site()) | {"code": None})
    check_roles(spec)
    return spec


def test_mpi_with_the_options_of_tis_own_example():
    mpi = {"enabled": True, "processes_per_host": 2, "custom_mpi_options": "--NCCL_DEBUG INFO -x A"}
    sizes = {"train_instance_count": 2, "train_instance_type": "TI.GN10X.4XLARGE80.2xV100"}
    spec = spec_of(PyTorch("my train.py", ".", distributions={"mpi": mpi}, envs={"A": 1}, **sizes))
    assert (spec.framework, spec.replicas, spec.processes_per_replica, spec.resources.gpu) == ("mpi", 2, 2, 2)
    assert (spec.command, spec.environment) == ("python 'my train.py'", "pytorch")
    assert spec.env == {"A": "1", "NCCL_DEBUG": "INFO"}
    assert spec.hyperparameters["ti_mpi_custom_mpi_options"] == '" -x A"'


def test_parameter_servers_get_no_gpu():
    sizes = {"train_instance_count": 2, "train_instance_type": "TI.GN10X.2XLARGE40.1xV100"}
    spec = spec_of(MXNet("my train.py", distributions={"parameter_server": {"enabled": True}}, **sizes))
    roles = {role.name: (role.replicas, role.resources.gpu) for role in roles_of(spec)}
    assert roles == {"scheduler": (1, 0), "server": (2, 0), "worker": (2, 1)}


def test_an_image_is_started_with_train_and_takes_tis_order_of_arguments():
    spec = spec_of(Estimator("registry.lab/net:1", "role", 1, "TI.LARGE8.4core8g", 20, 600))
    assert (spec.command, spec.environment.image, spec.max_runtime) == ("train", "registry.lab/net:1", "600s")
    assert (spec.resources.cpu, spec.resources.memory, spec.resources.disk) == (4, "8Gi", "20G")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"train_max_run": 200_000}, "must exceed train_max_run"),
        ({"distributions": {"mpi": {"enabled": True}}}, "no distribution 'mpi'"),
        ({"source_dir": "elsewhere"}, "There is no file my train.py"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        spec_of(SKLearn("my train.py", **arguments))


def test_a_local_script_finds_the_modules_beside_it(tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/fit.py").touch()
    cases = [("code/fit.py", "local"), ("code/fit.py", None), ("my train.py", "local")]
    jobs = [SKLearn(script, train_instance_type=kind, overrides={"environment": None}) for script, kind in cases]
    assert [job._job(Site())["code"].name for job in jobs] == ["code", "fit.py", "my train.py"]


def test_a_distribution_that_is_off_need_not_be_the_frameworks_own():
    assert spec_of(PyTorch("my train.py", distributions={"parameter_server": {"enabled": False}})).framework == "single"
