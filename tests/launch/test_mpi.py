"""MPICH across two nodes, with no sshd. Open MPI and Horovod are in tests/frameworks."""

import pytest

from tests.distributed_examples import LEARNT, found, run_across_nodes
from tests.environments import use_conda_file
from tests.harness import eventually

pytestmark = pytest.mark.needs("three_nodes")


@pytest.fixture
def mpi(client):
    """The keys of a job. Its environment is the `mpich` preset without Aim, which takes long to install."""
    environment = use_conda_file(client, "small-mpich", "dependencies: [python=3.11, mpich, mpi4py, numpy]")
    return {"environment": environment, "framework": "mpi", "replicas": 2, "resources": {"cpu": 3}}


@pytest.mark.parametrize("command", ["python train.py", "mpirun python train.py"])
def test_the_example_reduces_over_every_slot(jobs, mpi, command):
    job = run_across_nodes(jobs, "mpi/job.yaml", command=command, **mpi)
    assert jobs.log(job) == ["ranks on worker-0 worker-0 worker-1 worker-1", LEARNT]


def test_each_rank_has_its_own_replicas_variables_and_the_arguments_as_typed(jobs, mpi):
    script = """
        import os, sys
        print(f"<{os.environ['TRAINSHED_ROLE_INDEX']} {sys.argv[1]}>")
    """
    job = jobs.run_script(script, hyperparameters={"note": "a 'b' $(c) : d"}, **mpi)
    assert found(jobs, job, "<(.*?)>") == [f"{index} --note=a 'b' $(c) : d" for index in (0, 1)]


def test_a_shell_script_that_calls_mpirun_runs_once(jobs, mpi, tmp_path):
    (tmp_path / "run.sh").write_text("echo once\nssh -o BatchMode=yes worker-1 'uname -n'\nmpirun -n 1 uname -n\n")
    assert jobs.printed(jobs.run("bash run.sh", code=tmp_path, **mpi)) == ["once", "worker-1", "worker-0"]


def test_a_rank_that_fails_on_another_replica_fails_the_job(jobs, mpi):
    script = """
        from mpi4py import MPI
        assert MPI.COMM_WORLD.rank == 0, "the loss is NaN"
        MPI.COMM_WORLD.barrier()
    """
    job = jobs.run_script(script, command="python -m mpi4py main.py", **mpi)
    assert job.state == "failed"
    assert "the loss is NaN" in job.reason


def test_every_rank_has_the_grace_period_after_a_stop(client, jobs, mpi):
    script = """
        import signal
        from mpi4py import MPI
        stops = []
        signal.signal(signal.SIGTERM, lambda *_: stops.append(True))
        print("training")
        while not MPI.COMM_WORLD.allreduce(bool(stops), op=MPI.LAND):
            pass
        print("saved")
    """
    job = jobs.submit_script(script, stop_grace="60s", **mpi)
    eventually(lambda: len(found(jobs, job, "training")) == 2)
    client.jobs.stop(job.id)
    assert found(jobs, jobs.wait(job), "saved") == ["saved"] * 2


def test_an_environment_without_mpi_is_told_so(jobs):
    job = jobs.run("true", framework="mpi", env={"PATH": "/opt/trainshed/python/bin"})
    assert "has no `mpirun`" in "".join(jobs.log(job))
    assert job.exit_code == 127
