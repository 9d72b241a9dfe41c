"""Ray, which must stay quiet, and Open MPI, which needs an interface besides loopback. Each has its own network."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from tests.deploy.test_quiet_demo import DROP_CAPABILITIES, UNSHARE, cut_off
from tests.distributed_examples import LEARNT
from tests.environments import built
from tests.harness import REPOSITORY
from trainshed_registry.environments.presets import presets

# Before the example trains, a stranger tries the job's cluster with another token.
RAY_COMMAND = """
    RAY_AUTH_TOKEN=wrong ray health-check > /dev/null 2>&1 || echo "The stranger was refused."
    ray health-check && echo "The job was let in, with $(cat $RAY_AUTH_TOKEN_PATH)."
    python train.py
"""
INTERFACES = """
    ip link add near type veth peer name far
    ip address add 198.51.100.1/24 dev near
    for name in lo near far; do ip link set $name up; done
    exec "$@"
"""


def in_own_stack(folder, preset, *arguments):
    built(preset, presets()[preset].conda)
    return [sys.executable, "-m", "tests.frameworks.own_stack", folder, preset, *arguments]


@pytest.fixture(scope="module")
def ray(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ray")
    report = cut_off(in_own_stack(folder, "ray", "ray/job.yaml", RAY_COMMAND), cwd=REPOSITORY)
    assert report["status"] == 0, report["printed"]
    return report | {"stack": json.loads((folder / "home/stack.json").read_text())}


def test_ray_train_learns_on_both_nodes(ray):
    assert set(re.findall(rf"(\S+), one of 2: {LEARNT}", ray["printed"])) == {"head-0", "worker-0"}
    assert "Traceback" not in ray["printed"]


def test_a_jobs_ray_cluster_demands_a_token_that_is_not_the_platforms(ray):
    assert "The stranger was refused." in ray["printed"]
    assert re.search(r"let in, with \w{64}\.", ray["printed"])
    assert ray["stack"]["passwords"]["ray"] not in ray["printed"]


def test_a_jobs_ray_cluster_attempts_no_outside_connection_and_leaves_no_process(ray):
    assert not any(ray["attempts"].values())
    assert ray["left"] == []


def test_open_mpi_reduces_over_every_slot(tmp_path):
    if not shutil.which("ip") or subprocess.run([*UNSHARE, "true"], capture_output=True).returncode:
        pytest.skip("This needs network namespaces, and iproute2.")
    command = in_own_stack(tmp_path, "openmpi", "mpi/job.yaml")
    wrapped = [*UNSHARE, "sh", "-ec", INTERFACES, "sh", *DROP_CAPABILITIES, *command]
    result = subprocess.run(wrapped, cwd=REPOSITORY, capture_output=True, text=True)
    assert result.stdout.splitlines()[-2:] == ["ranks on worker-0 worker-0 worker-1 worker-1", LEARNT], result.stderr
