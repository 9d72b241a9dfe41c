import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trainshed_launch.hyperparameters import check_hyperparameters_arrive
from trainshed_launch.launch_spec import LaunchSpec
from trainshed_launch.layouts.checks import check_layout
from trainshed_launch.shell import command_line
from trainshed_proto.command import with_arguments
from trainshed_proto.errors import BadInputError
from trainshed_proto.spec import JobSpec

SHOW = "printf '<%s>'"


def output(command, arguments, folder=None):
    argv = command_line(LaunchSpec(command, arguments))
    return subprocess.run(argv, cwd=folder, capture_output=True, check=True).stdout.decode()


def test_a_hyperparameter_is_never_parsed(tmp_path):
    arguments = ['--a=$(x); "y"', "--b=`touch made`", "--c=* $HOME\n'", "--d={hyperparameters}", "--e="]
    assert output(SHOW, arguments, tmp_path) == "".join(f"<{argument}>" for argument in arguments)
    assert not list(tmp_path.iterdir())


@settings(max_examples=30)
@given(st.lists(st.text("ab $`\\\"'*;&|#!(){}\n训"), min_size=1, max_size=3))
def test_any_text_arrives_whole(arguments):
    assert output(SHOW, arguments) == "".join(f"<{argument}>" for argument in arguments)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (f"true && {SHOW} x\n\n", "<x><a b>"),
        (f"{SHOW} x  # it's the baseline", "<x><a b>"),
        (f"# don't\n{SHOW} x\n# done\n", "<x><a b>"),
        (f"{SHOW} '# x' y#z", "<# x><y#z><a b>"),
        (f"{SHOW} \\\n  x \\\n", "<x><a b>"),
        (f"{SHOW} $(echo x)", "<x><a b>"),
        (f"{SHOW} x 2>&1", "<x><a b>"),
        (f"{SHOW} {{hyperparameters}} x | cat", "<a b><x>"),
        (f"{SHOW} ${{hyperparameters}} x", "<a b><x>"),
        (f"for i in 1 2; do {SHOW} {{hyperparameters}}; done", "<a b><a b>"),
        (f"train() {{ {SHOW} {{hyperparameters}}; }}; train x", "<a b>"),
    ],
)
def test_where_the_hyperparameters_go(command, expected):
    assert output(command, ["a b"]) == expected


def test_a_sourced_script_does_not_get_them(tmp_path):
    # Conda's `activate` would take the first one for an environment's name.
    (tmp_path / "activate").write_text('printf "%s" $#')
    assert output(f"source ./activate && {SHOW}", ["--lr=1"], tmp_path) == "0<--lr=1>"


def test_without_hyperparameters_the_placeholder_vanishes():
    assert output(f"{SHOW} x {{hyperparameters}} y", []) == "<x><y>"


@pytest.mark.parametrize(
    "command",
    [
        "train;",
        "train &",
        "train;# comment",
        "train \\",
        "# train",
        "(cd src && train $(nproc))",
        "for i in 1 2; do train; done",
        "python - <<END\npass\nEND",
        'train "{hyperparameters}"',
        "train # {hyperparameters}",
    ],
)
def test_a_command_with_no_place_for_them_is_refused(command):
    with pytest.raises(ValueError, match=r"\{hyperparameters\}"):
        with_arguments(command)


def job(command, **keys):
    return JobSpec.model_validate({"command": command, "hyperparameters": {"lr": "0.5"}, **keys})


@pytest.mark.parametrize(
    "command",
    [
        "python t.py\necho finished",
        "python t.py && echo done",
        "python t.py; cp a /output",
        "python t.py || true",
        "python t.py || exit 1",
        "python t.py 2>&1 | grep loss",
        "python t.py & wait",
        "python t.py; DONE=1",
        "python t.py && [ -f best.pt ]",
        "python prepare.py && python t.py",
        "python t.py; python -m pip freeze",
        "nohup python t.py > log &\nsleep 60",
        "timeout 1h env A=1 python t.py\nexec nvidia-smi",
        "for seed in 1 2; do python t.py; done\necho done",
        "if true; then python t.py; fi > log",
        "{ python t.py; } 2>&1",
        "train() { python t.py; }; train",
        "source train.sh; echo done",
        "a | b | python t.py\necho done > log",
        'bash -c "python t.py"',
        "/bin/sh -ec 'python t.py'",
        "bash -euo pipefail -c 'python t.py'",
        "cd x && timeout 1h bash -lc 'python t.py'",
        "mpirun -n 2 bash -c 'python t.py'",
        "bash -c 'python t.py \"$@\"'",
        "bash -c 'python t.py' {hyperparameters}",
        'eval "python t.py; echo done"',
        "bash <<END\npython t.py {hyperparameters}\nEND",
        "python t.py )",
    ],
)
def test_a_job_whose_hyperparameters_could_go_astray_is_refused(command):
    stored = job(command)  # one that is stored already must still open
    with pytest.raises(BadInputError, match=r"command: .*\{hyperparameters\}"):
        check_hyperparameters_arrive(stored)
    check_hyperparameters_arrive(job(command, hyperparameters={}))


@pytest.mark.parametrize(
    "command",
    [
        "python t.py",
        "echo",
        "bash train.sh -c config.yaml",
        "cat > c.yaml <<'END'\nlr: 1\nEND\npython t.py",
        "conda init bash; dvc pull; accelerate config default && accelerate launch t.py",
        '"$PY" -m pip install x && "$PY" t.py',
        "cd x && export A=1 && python t.py",
        "cd x || exit 1\nA=$(python count.py) python -u t.py > log 2>&1  # the baseline",
        "pip install -r requirements.txt && python -m pip install -e . && python t.py",
        'eval "$(conda shell.bash hook)"; conda activate a; source env.sh; exec torchrun t.py',
        "set -e\nnvidia-smi | head\n[ -d data ] || tar xf data.tar\ntime timeout 1h env A=1 nohup python t.py",
        "for name in a b; do mkdir -p $name; done; python -V; uv sync; uv run t.py",
        "exec > >(tee /output/log) 2>&1\nyes | python t.py",
        "bash -c 'python t.py \"$@\"' bash",
        "python prepare.py && python t.py {hyperparameters} | tee log; echo done",
        "for seed in 1 2; do python t.py {hyperparameters} & done; wait",
        ": {hyperparameters}; python t.py",
    ],
)
def test_set_up_before_the_one_program_is_fine(command):
    check_hyperparameters_arrive(job(command))


def test_the_refusal_names_the_role_and_both_programs():
    spec = job("python t.py", framework="custom", roles={"a": {}, "b": {"command": "python s.py; echo done"}})
    with pytest.raises(BadInputError, match=r"roles\.b\.command: .* go to `echo done`, and not to `python s\.py`"):
        check_hyperparameters_arrive(spec)


@pytest.mark.parametrize("command", ["nohup python t.py > log 2>&1 &", "cd x && python t.py &\nsleep 5 &\necho $!"])
def test_a_program_that_would_be_killed_as_it_starts_is_refused(command):
    with pytest.raises(BadInputError, match="Remove the last `&`"):
        check_layout(job(command, hyperparameters={}))
    check_layout(job(f"{command}\nwait", hyperparameters={}))


def test_a_helper_may_stay_in_the_background():
    check_layout(job("python monitor.py &\npython t.py\nsleep 5 &", hyperparameters={}))
