"""Files that say themselves whether they are complete, as their libraries write them."""

import contextlib
import json
import os
import pickle
import signal
import subprocess
import sys

import h5py
import numpy as np
import pytest
import safetensors.numpy
import torch

from trainshed_runner.outputs.formats import Verdict, judge

ARRAY = np.arange(5000, dtype="f4").reshape(50, 100)


def write_hdf5(path, **options):
    with h5py.File(path, "w", **options) as file:
        file["weights"] = ARRAY


WRITERS = {
    "a.pth.tar": lambda path: torch.save({"7": torch.ones(999), "tied": [(tied := torch.ones(9)), tied]}, path),
    "a.npz": lambda path: np.savez(path, a=ARRAY, b=ARRAY),
    "compressed.npz": lambda path: np.savez_compressed(path, a=ARRAY),
    "a.npy": lambda path: np.save(path, ARRAY),
    "a.safetensors": lambda path: safetensors.numpy.save_file({"a": ARRAY, "b": ARRAY}, path, {"format": "pt"}),
    "a.h5": write_hdf5,
    "latest.h5": lambda path: write_hdf5(path, libver="latest"),
    "a.json": lambda path: path.write_text(json.dumps({"history": ARRAY.tolist()})),
}


def verdict_on(path):
    with path.open("rb") as file:
        return judge(file.fileno(), path.name)


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_is_a_fragment_wherever_it_is_cut(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    assert verdict_on(path) == Verdict.COMPLETE
    for size in (path.stat().st_size - 1, path.stat().st_size // 2, 100, 20):
        os.truncate(path, size)
        assert verdict_on(path) == Verdict.FRAGMENT, size


def test_a_save_that_an_exception_cut_short_is_a_fragment_though_its_zip_was_closed(tmp_path, monkeypatch):
    with contextlib.suppress(Exception):
        torch.save({"unpicklable": lambda: 0}, tmp_path / "early.pt")
    write_record = torch._C.PyTorchFileWriter.write_record

    def interrupted(writer, name, *rest):
        if name == "data/1":
            raise KeyboardInterrupt
        write_record(writer, name, *rest)

    monkeypatch.setattr(torch._C.PyTorchFileWriter, "write_record", interrupted)
    with contextlib.suppress(KeyboardInterrupt):
        torch.save([torch.ones(9), torch.ones(9)], tmp_path / "late.pt")
    assert [verdict_on(tmp_path / name) for name in ("early.pt", "late.pt")] == [Verdict.FRAGMENT] * 2


def test_an_hdf5_file_whose_writer_was_killed_is_a_fragment(tmp_path):
    script = "import h5py, os; f = h5py.File('a.h5', 'w'); f['w'] = range(99999); os.kill(os.getpid(), 9)"
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -signal.SIGKILL
    assert verdict_on(tmp_path / "a.h5") == Verdict.FRAGMENT


@pytest.mark.parametrize(
    ("name", "content", "verdict"),
    [
        ("log.json", b'{"a": 1}\n{"a": 2}\n', Verdict.TEXT),
        ("a.pt", b"\x80\x02\x00legacy", Verdict.BINARY),
        ("done", b"", Verdict.BINARY),
        ("a.safetensors", b"", Verdict.FRAGMENT),
    ],
)
def test_other_files_cannot_say(tmp_path, name, content, verdict):
    (tmp_path / name).write_bytes(content)
    assert verdict_on(tmp_path / name) == verdict


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_a_pickle_can_say_that_it_is_complete(tmp_path, protocol):
    data = pickle.dumps({"weights": [ARRAY] * 2, "dots": b"." * 200_000, "step": 1}, protocol)
    for size, is_complete in [(len(data), True), (len(data) - 1000, False)]:
        (tmp_path / "a.pkl").write_bytes(data[:size])
        assert (verdict_on(tmp_path / "a.pkl") == Verdict.COMPLETE) == is_complete
