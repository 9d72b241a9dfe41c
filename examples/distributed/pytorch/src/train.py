"""Trains a small network with DistributedDataParallel. Each rank takes its part of every batch."""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=200)
parser.add_argument("--batch-size", type=int, default=64, help="Over all ranks.")
arguments = parser.parse_args()
output = Path(os.environ["TRAINSHED_OUTPUT_DIR"])

device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if torch.cuda.is_available() else torch.device("cpu")
dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
rank, ranks = dist.get_rank(), dist.get_world_size()

torch.manual_seed(0)
network = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 1)).to(device)
model = nn.parallel.DistributedDataParallel(network)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)

for step in range(arguments.steps):
    inputs = torch.randn(arguments.batch_size, 4, generator=torch.Generator().manual_seed(step))
    inputs = inputs[rank::ranks].to(device)
    loss = nn.functional.mse_loss(model(inputs), inputs.sum(dim=1, keepdim=True).tanh())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

print(f"rank {rank} of {ranks}: loss {loss.item():.4f}")
if rank == 0:
    torch.save(network.state_dict(), output / "weights.pt")
dist.barrier()  # gloo aborts if Python exits while its threads are still clearing up the last step
dist.destroy_process_group()
