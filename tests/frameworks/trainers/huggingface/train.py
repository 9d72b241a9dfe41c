"""A Hugging Face Trainer script, with a tiny model made from a config. It knows nothing of Trainshed."""

import argparse
import time
from pathlib import Path

import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments, default_data_collator
from transformers.trainer_utils import get_last_checkpoint


def collate(examples):
    time.sleep(0.2)  # for epochs of 4 seconds
    return default_data_collator(examples)


parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=1e-3)
parser.add_argument("--epochs", type=int, default=8)
parser.add_argument("--output_dir", default="results")
args = parser.parse_args()

torch.manual_seed(0)
examples = [{"input_ids": ids, "labels": int(ids[0] < 50)} for ids in torch.randint(100, (320, 8))]
config = BertConfig(vocab_size=100, hidden_size=64, num_hidden_layers=1, num_attention_heads=2, intermediate_size=128)
settings = TrainingArguments(
    output_dir=args.output_dir,
    learning_rate=args.lr,
    num_train_epochs=args.epochs,
    per_device_train_batch_size=16,
    logging_steps=5,
    save_strategy="epoch",
    save_total_limit=2,
    report_to="tensorboard",
)
trainer = Trainer(BertForSequenceClassification(config), settings, data_collator=collate, train_dataset=examples)
last = get_last_checkpoint(args.output_dir) if Path(args.output_dir).is_dir() else None
if last:
    print("resuming after step", last.rpartition("-")[2])
trainer.train(resume_from_checkpoint=last)
trainer.save_model()
