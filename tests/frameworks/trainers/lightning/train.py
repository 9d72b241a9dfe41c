"""A Lightning script with the default folders. It knows nothing of Trainshed."""

import argparse
import os
import time
from pathlib import Path

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import TensorBoardLogger
from torch.utils.data import DataLoader, TensorDataset


class Regressor(lightning.LightningModule):
    def __init__(self, lr):
        super().__init__()
        self.save_hyperparameters()
        self.net = torch.nn.Sequential(torch.nn.Linear(16, 4096), torch.nn.ReLU(), torch.nn.Linear(4096, 1))

    def training_step(self, batch, index):
        time.sleep(0.2)  # for epochs of 4 seconds
        loss = torch.nn.functional.mse_loss(self.net(batch[0]), batch[1])
        self.log("train_loss", loss)
        return loss

    def validation_step(self, batch, index):
        self.log("val_loss", torch.nn.functional.mse_loss(self.net(batch[0]), batch[1]))

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=self.hparams.lr)


parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=1e-3)
parser.add_argument("--epochs", type=int, default=8)
args = parser.parse_args()

lightning.seed_everything(0)
inputs = torch.randn(320, 16)
loader = DataLoader(TensorDataset(inputs, inputs.sum(1, keepdim=True)), batch_size=16)
trainer = lightning.Trainer(
    max_epochs=args.epochs,
    logger=TensorBoardLogger("."),
    callbacks=[ModelCheckpoint(save_last=True)],
    log_every_n_steps=5,
)
last = max(Path("lightning_logs").glob("*/checkpoints/last.ckpt"), key=os.path.getmtime, default=None)
if last:
    print("resuming after step", torch.load(last)["global_step"])
trainer.fit(Regressor(args.lr), loader, loader, ckpt_path=last)
