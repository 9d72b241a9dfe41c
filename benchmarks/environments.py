"""Building an environment with PyTorch, and again with one more package, beside pip."""

import contextlib
import os
import statistics
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from benchmarks.results import Result, seconds
from benchmarks.stacks import running_stack, time_to_start
from tests.harness import Stack, eventually
from tests.package_index import PackageIndex
from trainshed_shared.folders import remove_tree

TORCH, ADDED, ROUNDS = "torch==2.13.0", "tqdm", 3


def measure(folder: Path) -> Iterator[Result]:
    rounds = []
    with running_stack(folder) as stack, torch_index(folder, stack) as options:
        for number in range(ROUNDS):
            with stack.client() as admin:
                token = admin.keys.create(user=admin.users.create(f"user{number}").name).token
            with stack.client(token) as client:
                figures = []
                for packages in ([TORCH], [TORCH, ADDED]):
                    job = {"environment": requirements(options, *packages), "resources": {"cpu": os.cpu_count()}}
                    figures.append(time_to_start(client, job, "python -c 'import torch'"))
                    eventually(lambda: not list(stack.home.glob("nodes/*/bytecode")))  # or pip would share the cores
                    figures.append(_pip(folder, options, packages))
                rounds.append(figures)
    first, pips_first, added, pips_added = map(statistics.median, zip(*rounds, strict=True))
    work, peer = "An environment with PyTorch, to the job's start", "pip, into a new venv"
    yield Result(f"{work}: first build", first, "s", peer, pips_first, at_most=0.5)
    yield Result(f"{work}: after one added package", added, "s", peer, pips_added, at_most=0.1)


@contextlib.contextmanager
def torch_index(folder: Path, stack: Stack) -> Iterator[str]:
    """Serves the wheels on loopback, and gives pip's options for that."""
    download = ["pip", "download", "--quiet", "--only-binary=:all:", "--dest", str(folder / "wheels"), TORCH, ADDED]
    subprocess.run([sys.executable, "-m", *download], check=True)
    _write_listing(folder / "wheels")
    with PackageIndex(folder / "wheels") as index:
        stack.open_to_jobs(index.server_port)
        yield index.pip_options
        index.shutdown()


def _write_listing(folder: Path) -> None:
    """As PyPI's, it offers each wheel's metadata apart."""
    wheels = list(folder.glob("*.whl"))
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as archive:
            [name] = (each for each in archive.namelist() if each.partition("/")[2] == "METADATA")
            Path(f"{wheel}.metadata").write_bytes(archive.read(name))
    links = (f'<a href="{quote(wheel.name)}" data-core-metadata="true">{wheel.name}</a>' for wheel in wheels)
    (folder / "index.html").write_text("\n".join(["<!DOCTYPE html>", *links]))


def requirements(*lines: str) -> dict[str, object]:
    return {"requirements": {"content": "\n".join(lines)}}


def _pip(folder: Path, options: str, packages: list[str]) -> float:
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv := folder / "venv"], check=True)
    pip = [sys.executable, "-m", "pip", "--isolated", "--python", str(venv / "bin/python")]
    install = [*pip, "install", "--quiet", "--no-cache-dir", *options.split(), *packages]
    taken = seconds(lambda: subprocess.run(install, check=True))
    remove_tree(venv)
    os.sync()
    return taken
