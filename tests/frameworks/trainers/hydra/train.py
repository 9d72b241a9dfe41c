"""A Hydra script, which works in a new outputs/DATE/TIME each time. It knows nothing of Trainshed."""

import logging
import time
from pathlib import Path

import hydra
import torch
from torch.utils.tensorboard import SummaryWriter

log = logging.getLogger(__name__)


@hydra.main(version_base=None, config_path="conf", config_name="config")
def main(config):
    torch.manual_seed(0)
    inputs = torch.randn(320, 16)
    model = torch.nn.Sequential(torch.nn.Linear(16, 4096), torch.nn.ReLU(), torch.nn.Linear(4096, 1))
    optimizer, step = torch.optim.Adam(model.parameters(), lr=config.lr), 0
    if last := max(Path(hydra.utils.get_original_cwd()).glob("outputs/*/*/model.pt"), default=None):
        model.load_state_dict(torch.load(last))
        state = torch.load(last.with_name("optimizer.pt"))
        optimizer.load_state_dict(state["optimizer"])
        step = state["step"]
        print("resuming after step", step)
    with SummaryWriter("tensorboard") as writer:
        for epoch in range(step // 20, config.epochs):
            for batch in inputs.split(16):
                time.sleep(0.2)  # for epochs of 4 seconds
                loss = torch.nn.functional.mse_loss(model(batch), batch.sum(1, keepdim=True))
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                step += 1
                writer.add_scalar("train/loss", loss.item(), step)
            torch.save(model.state_dict(), "model.pt")
            torch.save({"optimizer": optimizer.state_dict(), "step": step}, "optimizer.pt")
            log.info("epoch %d: loss %.4f", epoch, loss.item())


if __name__ == "__main__":
    main()
