"""PyTorch across two nodes, on the node's own Python."""

import pytest
import torch

from tests.distributed_examples import EXAMPLES, found, run_across_nodes

pytestmark = pytest.mark.needs("three_nodes")

EXAMPLE, QUICKLY = "pytorch/job.yaml", {"environment": None, "hyperparameters": {"steps": 30}}


def weights_of(client, job, folder):
    return torch.load(client.jobs.download(job.id, folder, path="weights.pt")[0])


@pytest.fixture(scope="module")
def weights_of_one_process(stack, tmp_path_factory):
    with stack.client() as client:
        job = client.jobs.submit(EXAMPLES / EXAMPLE, overrides={"replicas": 1, **QUICKLY})
        return weights_of(client, client.jobs.wait(job.id, timeout=240), tmp_path_factory.mktemp("weights"))


@pytest.mark.parametrize(
    ("keys", "ranks"),
    [
        pytest.param({}, 2, id="plain"),
        pytest.param({"processes_per_replica": 2}, 4, id="processes_per_replica", marks=pytest.mark.slow),
        pytest.param({"command": "torchrun train.py", "resources": {"gpu": 2}}, 4, id="torchrun"),
    ],
)
def test_ddp_reaches_the_weights_of_one_process(client, jobs, weights_of_one_process, tmp_path, keys, ranks):
    job = run_across_nodes(jobs, EXAMPLE, **QUICKLY, **keys)
    assert found(jobs, job, r"rank \d of \d") == [f"rank {rank} of {ranks}" for rank in range(ranks)]
    torch.testing.assert_close(weights_of(client, job, tmp_path), weights_of_one_process)


SHARDED = """
    import os, subprocess, sys, torch
    import torch.distributed as dist
    import torch.distributed.checkpoint as checkpoint

    dist.init_process_group("gloo")
    rank = dist.get_rank()
    if os.environ["TRAINSHED_ATTEMPT"] == "1":
        checkpoint.save({f"shard{rank}": torch.full([2], 10.0 + rank)}, checkpoint_id="/output/step-1")
        subprocess.run("trainshed-save", check=True)
        dist.barrier()
        sys.exit(1)
    state = {"shard0": torch.zeros(2), "shard1": torch.zeros(2)}
    checkpoint.load(state, checkpoint_id="/output/step-1")
    print(f"rank {rank} has {[shard.tolist() for shard in state.values()]}")
    dist.destroy_process_group()
"""


def test_a_sharded_checkpoint_resumes_with_every_shard_on_every_replica(jobs):
    again = {"resumable": True, "retry": {"max": 1, "interval": "0s"}}
    job = jobs.run_script(SHARDED, framework="pytorch", replicas=2, resources={"cpu": 3}, **again)
    assert (job.state, len(job.attempts)) == ("succeeded", 2), jobs.log(job)
    assert found(jobs, job, r"rank \d has .*") == [f"rank {rank} has [[10.0, 10.0], [11.0, 11.0]]" for rank in (0, 1)]


def test_torchrun_meets_by_c10d_with_both_replicas_on_one_node(jobs):
    script = """
        import torch.distributed as dist

        dist.init_process_group("gloo")
        print("rank", dist.get_rank(), "of", dist.get_world_size())
    """
    command = "torchrun --rdzv_backend=c10d --rdzv_endpoint=$MASTER_ADDR:$MASTER_PORT main.py"
    job = jobs.run_script(script, command=command, framework="pytorch", replicas=2, max_runtime="100s")
    assert found(jobs, job, r"rank \d of \d") == ["rank 0 of 2", "rank 1 of 2"]
