"""`trainshed run`"""

import json
import re
import signal
import subprocess
import zipfile

import pytest

from tests.harness import TRAINSHED, Stack, processes_with

REPORT = """
import json, os, sys
from pathlib import Path

def read(folder):
    return {str(file.relative_to(folder)): file.read_text() for file in folder.rglob("*") if file.is_file()}

data = {name: read(Path(os.environ[f"TRAINSHED_DATA_{name}"])) for name in ("FOLDER", "FILE", "ZIP")}
report = {"arguments": sys.argv[1:], "data": data, "code": sorted(os.listdir()), "where": os.getcwd()}
Path(os.environ["TRAINSHED_OUTPUT_DIR"], "report.json").write_text(json.dumps(report))
print("done")
"""
JOB = """
code: src
command: python report.py
hyperparameters: {lr: 1e-3, version: 1.10, agent: 007, cache: no, odd: '$(x); "y"'}
datasets:
  folder: {path: folder}
  file: {path: one.csv}
  zip: {path: packed.zip}
"""


@pytest.fixture(params=[[], ["--no-sandbox"]], ids=["sandbox", "no-sandbox"])
def mode(request):
    return request.param


@pytest.fixture
def run(tmp_path):
    def run(job, *arguments):
        (tmp_path / "job.yaml").write_text(job)
        return Stack(tmp_path).cli("run", "job.yaml", *arguments, cwd=tmp_path, check=False)

    return run


def test_a_job_gets_its_code_data_and_hyperparameters(run, mode, tmp_path):
    files = {"src/report.py": REPORT, "src/.gitignore": "*.log", "src/old.log": "", "folder/a/b": "1", "one.csv": "2"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    with zipfile.ZipFile(tmp_path / "packed.zip", "w") as archive:
        archive.writestr("c.txt", "3")

    result = run(JOB, *mode, "--set", "hyperparameters.epochs=02")

    assert (result.returncode, result.stdout) == (0, "done\n"), result.stderr
    [file] = tmp_path.glob("trainshed-output/*/report.json")
    assert str(file.parent) in result.stderr
    report = json.loads(file.read_text())
    typed = ["--lr=1e-3", "--version=1.10", "--agent=007", "--cache=no", '--odd=$(x); "y"', "--epochs=02"]
    assert report["arguments"] == typed
    assert report["data"] == {"FOLDER": {"a/b": "1"}, "FILE": {"one.csv": "2"}, "ZIP": {"c.txt": "3"}}
    assert report["code"] == [".gitignore", "report.py"]
    assert (report["where"] == "/code") == (not mode)


def test_a_failure_keeps_its_outputs_and_says_why(run, mode, tmp_path):
    result = run('command: echo noise; touch "$TRAINSHED_OUTPUT_DIR/half"; exit 3', *mode, "--json", "--output", "out")
    assert result.returncode == 1
    summary = json.loads(result.stdout)
    assert (summary["state"], summary["reason_code"], summary["exit_code"]) == ("failed", "exit_code", 3)
    assert summary["output"] == str(tmp_path / "out")
    assert "noise" in result.stderr
    assert (tmp_path / "out/half").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP], ids=["ctrl-c", "closed-terminal"])
def test_an_interruption_lets_the_job_save_and_leaves_no_process(mode, number, word, tmp_path):
    command = f"""
        (setsid bash -c 'exec -a {word} sleep 600' &)
        trap 'touch "$TRAINSHED_OUTPUT_DIR/saved"; exit' TERM
        echo started; sleep 600 & wait
    """
    (tmp_path / "job.json").write_text(json.dumps({"command": command, "stop_grace": "5s"}))
    arguments = [*TRAINSHED, "run", "job.json", "--output", "out", *mode]
    with subprocess.Popen(
        arguments, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        assert process.stdout.readline() == "started\n"
        process.send_signal(number)
        assert "The run stopped." in process.communicate()[1]
    assert process.returncode == 1
    assert (tmp_path / "out/saved").exists()
    assert not processes_with(word)


def test_the_memory_limit_holds(run, mode):
    hog = "python -c 'import time; data = b\"x\" * 2**28; time.sleep(60)'"
    result = run(json.dumps({"command": hog, "resources": {"memory": "64Mi"}}), *mode, "--json")
    assert json.loads(result.stdout)["reason_code"] == "out_of_memory"


def test_a_registered_dataset_is_refused_with_a_mend_that_works(run, tmp_path):
    job = "command: ls $TRAINSHED_DATA_TRAIN\ndatasets: {train: digits}"
    result = run(job)
    assert result.returncode == 1
    assert "--set datasets.train.path=DIR" in result.stderr
    assert not (tmp_path / "trainshed-output").exists()
    (tmp_path / "data").mkdir()
    (tmp_path / "data/digits.csv").touch()
    assert run(job, "--set", "datasets.train.path=data").stdout == "digits.csv\n"


@pytest.mark.parametrize(
    ("job", "named"),
    [
        ("command: ls\ncode: absent", "code"),
        ("command: ls\ndatasets: {train: {path: absent}}", "datasets.train.path"),
        ("command: ls\ndatasets: {train: {path: broken.zip}}", "datasets.train.path"),
    ],
)
def test_bad_input_is_named(run, job, named, tmp_path):
    (tmp_path / "broken.zip").write_text("not a zip")
    result = run(job)
    assert result.returncode == 1
    assert result.stderr.startswith(f"Error: {named}:")


def test_a_reader_that_leaves_stops_the_job(tmp_path):
    (tmp_path / "job.yaml").write_text("command: while echo more; do sleep 0.1; done")
    arguments = [*TRAINSHED, "run", "job.yaml"]
    with subprocess.Popen(
        arguments, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read().splitlines()[-1].startswith("The run stopped.")


def test_a_distributed_job_runs_side_by_side_and_names_its_first_failure(idle, tmp_path):
    command = "echo port $TRAINSHED_PORT; touch /output/$TRAINSHED_RANK; [ $TRAINSHED_RANK = 0 ] && exec sleep 600; "
    command += "until [ -e /output/0 ]; do sleep 0.02; done; exit 3"
    (tmp_path / "job.json").write_text(json.dumps({"command": command, "framework": "custom", "replicas": 2}))
    result = idle.cli("run", "job.json", "--output", "out", cwd=tmp_path, check=False)
    (first, one), (second, other) = sorted(line.split(" port ") for line in result.stdout.splitlines())
    assert (first, second, result.returncode) == ("[worker-0]", "[worker-1]", 1)
    assert one != other
    assert "Replica worker-1 failed first" in result.stderr


def test_the_last_lines_pass_through_tee(run, mode, tmp_path):
    command = 'exec > >(sleep 0.5; tee "$TRAINSHED_OUTPUT_DIR/run.log") 2>&1; sleep 600 & echo "$USER left"; exit 1'
    done = run(json.dumps({"command": command}), "--output", "out", *mode)
    assert re.fullmatch(r"\w+ left\n", done.stdout)
    assert (tmp_path / "out/run.log").read_text() == done.stdout


def test_every_replica_knows_the_port_to_meet_at(run):
    done = run("command: echo $MASTER_PORT\nframework: pytorch\nreplicas: 2")
    first, second = (int(line.split()[-1]) for line in done.stdout.splitlines())
    assert first == second > 0


def test_misplaced_hyperparameters_are_refused(run):
    done = run("command: python train.py; echo done\nhyperparameters: {lr: 1}")
    assert (done.returncode != 0, "Write {hyperparameters}" in " ".join(done.stderr.split())) == (True, True)
