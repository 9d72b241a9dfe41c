"""What works with no server: local estimators, `job convert`, `run` and `trainshed compat`."""

import json
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

SUBMIT = """
    from ti.sklearn import SKLearn

    def fit(**hyperparameters):
        estimator = SKLearn(role="r", train_instance_count=1, train_instance_type="local", entry_point="train.sh",
                            hyperparameters=hyperparameters, output_path="results")
        estimator.fit("file://data", job_name="first")

    fit(code=0)
    try:
        fit(code=3)
    except ValueError as error:
        print("raised:", error)
"""


def test_a_local_estimator_runs_in_a_python_that_lacks_trainshed(idle, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/rows").write_text("1,2\n")
    (tmp_path / "train.sh").write_text('cp "$TM_CHANNEL_TRAINING/rows" "$TM_MODEL_DIR"; echo "got $*"; exit $2')
    (tmp_path / "submit.py").write_text(textwrap.dedent(SUBMIT))
    result = idle.cli("compat", "--", sys.executable, "-S", "submit.py", cwd=tmp_path)
    assert "got --code 0\n" in result.stdout
    assert "raised: Training job first failed." in result.stdout
    assert "in place of sklearn:0.20.3" in result.stderr
    assert (tmp_path / "results/first/output/model/rows").read_text() == "1,2\n"


def test_a_normal_install_adds_neither_name(idle):
    assert not shutil.which("volc", path=Path(sys.executable).parent)
    assert (
        b"No module named 'ti'" in subprocess.run([sys.executable, "-I", "-c", "import ti"], capture_output=True).stderr
    )
    assert idle.cli("compat", "sh", "-c", "volc version && exit 7", check=False).returncode == 7
    assert idle.cli("compat", "--", "no-such-program", check=False).returncode == 127


def test_a_volcengine_file_converts_and_runs(idle, tmp_path):
    (tmp_path / "job.yaml").write_text(
        "Entrypoint: echo $MLP_ROLE\nArgs: here\nResourceQueueID: q-1\nCacheType: Cloudfs"
    )
    converted = idle.cli("job", "convert", tmp_path / "job.yaml", "--json")
    assert json.loads(converted.stdout)["command"] == "echo $MLP_ROLE here"
    assert "trainshed mapping add queue q-1" in converted.stderr
    ran = idle.cli("run", "job.yaml", cwd=tmp_path)
    assert ran.stdout == "WORKER here\n"
    assert "Ignored: CacheType." in ran.stderr
