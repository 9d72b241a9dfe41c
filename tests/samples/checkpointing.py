"""A training loop that saves checkpoints in one of the common ways, and checks the one that it finds at its start."""

import argparse
import hashlib
import json
import os
import random
import shutil
import socket
import struct
import threading
import time
import zipfile
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--style")
parser.add_argument("--format")
parser.add_argument("--folder", type=Path)
parser.add_argument("--samples", default="")
parser.add_argument("--seed")
parser.add_argument("--check", action="store_true")
args = parser.parse_args()
rng = random.Random(args.seed)
rank, world = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
SUFFIX = {"raw": "pt", "zip": "pth.tar", "safetensors": "safetensors", "npy": "npy"}[args.format]
SIZE = 300_000


def payload(step):
    body = struct.pack("<Q", step) + os.urandom(SIZE - 40)
    return body + hashlib.sha256(body).digest()


def write_slowly(file, data):
    for start in range(0, len(data), 60_000):
        file.write(data[start : start + 60_000])
        file.flush()
        time.sleep(rng.uniform(0, 0.08))


def write(path, step):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".json":
        path.write_text(json.dumps({"step": step}))
    elif args.format == "zip":
        with zipfile.ZipFile(path, "w") as archive, archive.open("weights", "w") as member:
            write_slowly(member, payload(step))
    else:
        tensors = json.dumps({"w": {"dtype": "U8", "shape": [SIZE], "data_offsets": [0, SIZE]}}).encode()
        array = f"{{'descr': '|u1', 'fortran_order': False, 'shape': ({SIZE},), }}\n".encode()
        header = {
            "raw": b"\0",
            "safetensors": struct.pack("<Q", len(tensors)) + tensors,
            "npy": b"\x93NUMPY\1\0" + struct.pack("<H", len(array)) + array,
        }[args.format]
        with path.open("wb") as file:
            write_slowly(file, header + payload(step))


def read(path):
    if path.suffix == ".json":
        return json.loads(path.read_text())["step"]
    data = zipfile.ZipFile(path).read("weights") if args.format == "zip" else path.read_bytes()[-SIZE:]
    assert hashlib.sha256(data[:-32]).digest() == data[-32:], f"{path} is damaged"
    return struct.unpack("<Q", data[:8])[0]


def paths(step, ranks):
    names = {
        "in-place": [f"last.{SUFFIX}"],
        "rename": [f"last.{SUFFIX}"],
        "numbered": [f"epoch-{step}.{SUFFIX}"],
        "several": [f"model.{SUFFIX}", f"optimizer.{SUFFIX}", "trainer.json"],
        "folders": [f"checkpoint-{step}/{name}" for name in (f"model.{SUFFIX}", f"adam.{SUFFIX}", "trainer.json")],
        "shards": [f"shard-{each}.{SUFFIX}" for each in ranks],
        "shard-folders": [f"step-{step}/shard-{each}.{SUFFIX}" for each in ranks],
    }
    return [args.folder / name for name in names[args.style]]


def numbered():
    found = [*args.folder.glob(f"epoch-*.{SUFFIX}"), *args.folder.glob("checkpoint-*"), *args.folder.glob("step-*")]
    return {int(path.name.split("-")[1].split(".")[0]): path for path in found}


def load():
    files = paths(max(numbered(), default=0), range(world))
    if not numbered() and not any(path.exists() for path in files):
        return 0
    steps = {read(path) for path in files}
    assert len(steps) == 1, f"steps {steps} are mixed"
    return steps.pop()


def save(step):
    for path in paths(step, [rank]):
        if args.style == "rename":
            write(draft := path.with_name(f"{path.name}.tmp"), step)
            draft.replace(path)
        else:
            write(path, step)
        last = path == paths(step, [rank])[-1]
        time.sleep(0 if last else rng.uniform(0, 0.15))


def draw_samples():
    (args.folder / "samples").mkdir(parents=True, exist_ok=True)
    while True:
        (args.folder / f"samples/sample-{time.time_ns()}.{args.samples}").write_bytes(os.urandom(random.randrange(999)))
        time.sleep(0.3)


def connect():
    address = (os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
    if rank == 0:
        return socket.create_server(address).accept()[0]
    while True:
        try:
            return socket.create_connection(address)
        except ConnectionRefusedError:
            time.sleep(0.05)


def barrier():
    if peer:
        peer.sendall(b".")
        assert peer.recv(1), "connection closed by peer"


try:
    step = load()
    print("found", step, time.time())
except Exception as error:
    print("torn", repr(error))
    raise SystemExit from None
if not args.check:
    peer = connect() if world > 1 else None
    if args.samples:
        threading.Thread(target=draw_samples, daemon=True).start()
    while True:
        time.sleep(rng.choice([0.4, 0.6, 1, 1, 1.5, 7]))
        barrier()
        step += 1
        time.sleep(random.uniform(0, 0.05))
        print("begin", step, time.time())
        save(step)
        print("done", step, time.time())
        barrier()
        for old, path in numbered().items():
            if old < step - (args.style == "folders"):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
