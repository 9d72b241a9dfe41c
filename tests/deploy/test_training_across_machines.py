"""Distributed training across two machines that share no address and no disk."""

import pytest
import torch

from tests.distributed_examples import EXAMPLES, found

pytestmark = pytest.mark.needs("hub")

QUICKLY = {"environment": None, "hyperparameters": {"steps": 30}}
A_MACHINE_EACH = {"cpu": 1, "memory": "2Gi", "gpu": 1, "labels": {"place": "joined"}}


@pytest.mark.slow
def test_ddp_across_joined_machines_reaches_the_weights_of_one_process(pair, client, jobs, tmp_path):
    def train(replicas):
        overrides = {"replicas": replicas, "resources": A_MACHINE_EACH, **QUICKLY}
        job = client.jobs.wait(client.jobs.submit(EXAMPLES / "pytorch/job.yaml", overrides=overrides).id, timeout=240)
        assert found(jobs, job, r"rank \d of \d") == [f"rank {rank} of {replicas}" for rank in range(replicas)]
        return job, torch.load(client.jobs.download(job.id, tmp_path / job.id, path="weights.pt")[0])

    (gang, together), (_, alone) = train(2), train(1)
    assert {replica.node for replica in gang.attempts[0].replicas} == {"one", "two"}
    torch.testing.assert_close(together, alone)
