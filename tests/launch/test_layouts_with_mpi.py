"""Who calls mpirun under other platforms' layouts."""

import pytest

from tests.distributed_examples import found
from tests.environments import use_conda_file

pytestmark = pytest.mark.needs("three_nodes")

SCRIPT = """
    import os, socket
    from mpi4py import MPI
    seen = [os.getenv(name, "-") for name in ("TM_CURRENT_HOST", "TM_HP_MY-LR", "X")]
    print(f"<{socket.gethostname()} {MPI.COMM_WORLD.allreduce(1)} {' '.join(seen)}>")
"""


@pytest.fixture
def mpi(client):
    environment = use_conda_file(client, "small-mpich", "dependencies: [python=3.11, mpich, mpi4py, numpy]")
    return {"environment": environment, "framework": "mpi", "replicas": 2}


def test_under_ti_the_platform_does_with_the_jobs_options(jobs, mpi):
    values = {"my-lr": 5, "ti_mpi_custom_mpi_options": "-genv X 7"}
    job = jobs.run_script(SCRIPT, layout="ti", hyperparameters=values, **mpi)
    assert job.state == "succeeded", job.reason
    assert found(jobs, job, "<(.*?)>") == [f"algo-host-{number} 2 algo-host-{number} 5 7" for number in (0, 1)]


def test_under_volcengine_the_command_does(jobs, mpi):
    command = "mpirun -np $MLP_MPI_NP -hosts $MLP_MPI_HOSTS python /root/code/main.py"
    job = jobs.run_script(SCRIPT, command=command, layout="volcengine", **mpi)
    assert job.state == "succeeded", job.reason
    assert found(jobs, job, "<(.*?)>") == ["worker-0 2 - - -", "worker-1 2 - - -"]
