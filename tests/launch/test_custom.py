import pytest

from tests.distributed_examples import run_across_nodes

pytestmark = pytest.mark.needs("three_nodes")


def test_the_examples_roles_find_each_other(jobs):
    job = run_across_nodes(jobs, "custom/job.yaml", cpu=2)
    assert jobs.log(job) == ["pi is about 3.14, by 2 samplers"]
