"""The stand-in for ssh that MPI jobs get, on loopback."""

import ast
import json
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import eventually, processes_with
from trainshed_launch.frameworks import programs

PROGRAMS = Path(programs.__file__).parent


def install(folder, port, secret):
    shutil.copytree(PROGRAMS, folder)
    here = ["127.0.0.1", port]
    settings = {"secret": secret, "here": here, "listeners": {"worker-1": here}, "runs_command": False}
    (folder / "settings.json").write_text(json.dumps(settings))
    return folder


@pytest.fixture
def port(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([sys.executable, install(tmp_path / "host", port, "right") / "mpi_host.py"]) as listener:
        yield port
        listener.kill()


def ssh(tmp_path, port, secret="right"):
    return [sys.executable, install(tmp_path / "caller", port, secret) / "remote_shell.py"]


def test_it_carries_input_both_outputs_and_the_status(tmp_path, port):
    arguments = ["-o", "BatchMode=yes", "-x", "me@worker-1", "-p", "22", "cat;", "echo oh >&2;", "exit 7"]
    data = bytes(range(256)) * 10_000
    result = subprocess.run([*ssh(tmp_path, port), *arguments], input=data, capture_output=True)
    assert (result.stdout, result.stderr, result.returncode) == (data, b"oh\n", 7)


@pytest.mark.parametrize("secret", ["wrong", ""])
def test_it_runs_nothing_without_the_secret(tmp_path, port, secret):
    result = subprocess.run([*ssh(tmp_path, port, secret), "-n", "worker-1", "touch", tmp_path / "ran"])
    assert result.returncode == 255
    assert not (tmp_path / "ran").exists()


def test_it_does_not_listen_without_a_secret(tmp_path):
    result = subprocess.run([sys.executable, install(tmp_path / "host", 0, "") / "mpi_host.py"], capture_output=True)
    assert b"no secret" in result.stderr


def test_a_command_ends_with_its_caller(tmp_path, port, name):
    command = [*ssh(tmp_path, port), "-n", "worker-1", f"echo started; exec -a {name} sleep 600"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as caller:
        assert caller.stdout.readline() == b"started\n"
        caller.kill()
    eventually(lambda: not processes_with(name))


def test_other_hosts_are_left_to_the_real_ssh(tmp_path):
    (tmp_path / "ssh").write_text('#!/bin/sh\necho "real $*"')
    (tmp_path / "ssh").chmod(0o755)
    printed = subprocess.check_output([*ssh(tmp_path, 0), "git@example.test", "ls"], env={"PATH": str(tmp_path)})
    assert printed == b"real git@example.test ls\n"


@pytest.mark.parametrize(
    ("command", "launches"),
    [
        ("cd src && /usr/bin/mpirun -np 2 python train.py", True),
        ("mpiexec.hydra python train.py", True),
        ("./calls", True),
        ("cd src; SEED=1 deepspeed train.py", True),
        ("python launch.py  # mpirun", True),
        ("pip install deepspeed && python train.py --strategy deepspeed --fast", False),
        ("bash mentions.sh", False),
        ("python train.py --deepspeed deepspeed.json --launcher=mpirun", False),
        ("python deepspeed/train_mpirun.py", False),
    ],
)
def test_which_commands_start_their_own_ranks(monkeypatch, tmp_path, command, launches):
    monkeypatch.syspath_prepend(PROGRAMS)
    monkeypatch.chdir(tmp_path)
    Path("calls").write_text("#!/usr/bin/env bash\nhorovodrun -np 2 python train.py\n")
    Path("mentions.sh").write_text("# Start this with mpirun.\npython train.py\n")
    assert __import__("mpi_host").launches_ranks(command) == launches


@pytest.mark.parametrize("program", sorted(PROGRAMS.glob("[a-z]*.py")), ids=lambda path: path.name)
def test_the_programs_keep_to_the_grammar_of_python_3_6(program):
    assert ast.parse(program.read_text(), feature_version=(3, 6)).body
