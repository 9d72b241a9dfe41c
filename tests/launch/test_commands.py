"""The job that runs is the job that was meant: its arguments, its variables, its exit status and its last lines."""

import textwrap

import pytest

from trainshed_proto.errors import BadInputError

pytestmark = pytest.mark.needs("one_node")

TRAIN = """
    import argparse, json, os

    parser = argparse.ArgumentParser()
    parser.add_argument("--dims", type=json.loads)
    with open("/output/metrics.json", "w") as file:
        json.dump({"used": sum(parser.parse_args().dims) + int(os.environ["SEED"])}, file)
"""


def test_misplaced_hyperparameters_are_refused_however_the_job_is_submitted(jobs, client, name):
    job, lr = {"command": "python train.py\necho finished"}, {"hyperparameters": {"lr": 0.5}}
    original = jobs.submit(job["command"])
    client.models.register({"name": name, "training": {"command": "bash -c 'python train.py'"}})
    for submit in (
        lambda: client.jobs.submit(job | lr),
        lambda: client.jobs.dry_run(job | lr),
        lambda: client.jobs.clone(original.id, overrides=lr),
        lambda: client.jobs.submit({"model": name} | lr),
        lambda: client.sweeps.submit(job, {"lr": [0.5, 0.001]}),
    ):
        with pytest.raises(BadInputError, match=r"command: .*\{hyperparameters\}"):
            submit()


def test_a_crash_left_of_tee_fails_the_job_and_is_named_without_secrets(jobs):
    command = "nvidia-smi 2>/dev/null | head || true\npython -c 'exit(3)' hunter2 2>&1 | tee log\necho finished"
    job = jobs.run(command, secret_env={"WORD": "hunter2"})
    assert (job.state, job.exit_code, "finished" in jobs.log(job)) == ("failed", 3, False)
    assert job.reason.startswith("The command exited with code 3. Line 2 failed: `python -c 'exit(3)' ")
    assert "hunter2" not in job.reason


def test_another_platforms_layout_keeps_its_rule(jobs):
    assert jobs.printed(jobs.run("false\nfalse | cat\necho finished", layout="openi")) == ["finished"]


def test_env_extends_the_path_and_leaves_secrets_alone(jobs):
    job = jobs.run(
        'echo "$PATH"; python -c "import aim"; echo "$USER $LOGNAME $HF_HOME ${#WORD}"; whoami',
        env={"PATH": "/code/bin:$PATH", "PYTHONPATH": "${PWD}:${PYTHONPATH}", "HF_HOME": "$HOME/hf"},
        secret_env={"WORD": "${HOME}"},
    )
    path, others, user = jobs.printed(job)
    assert ":/code/bin:/opt/trainshed/python/bin:" in path
    assert others == f"{user} {user} /home/trainshed/hf 7"


def test_the_last_lines_pass_through_tee_and_no_daemon_delays_the_end(jobs, client, tmp_path):
    job = jobs.run('exec > >(sleep 1; tee /output/run.log) 2>&1\nsleep 600 &\necho "config missing"; exit 1')
    [saved] = client.jobs.download(job.id, tmp_path, path="run.log")
    assert (job.exit_code, jobs.log(job), saved.read_text()) == (1, ["config missing"], "config missing\n")
    assert (job.finished_at - job.started_at).total_seconds() < 9


def test_a_sweep_takes_lists_and_variables_and_labels_its_jobs(stack, client, tmp_path):
    (tmp_path / "train.py").write_text(textwrap.dedent(TRAIN))
    (tmp_path / "job.yaml").write_text("code: train.py\ncommand: python train.py")
    grid = ["--sweep", "dims=[8,8],[16,16]", "--sweep", "env.SEED=1,2"]
    sweep_id = stack.cli("job", "submit", tmp_path / "job.yaml", *grid).stdout.strip()
    head, *rows = (line.split()[2:] for line in stack.cli("sweep", "wait", sweep_id).stdout.splitlines())
    assert head == ["--dims", "env.SEED", "used"]
    assert rows == [["[8,8]", "1", "17"], ["[8,8]", "2", "18"], ["[16,16]", "1", "33"], ["[16,16]", "2", "34"]]
    runs = client.runs.table(sweep=sweep_id).runs
    assert sorted((run.metrics["used"].last, run.hyperparameters["env.SEED"]) for run in runs) == [
        (17, "1"), (18, "2"), (33, "1"), (34, "2")
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("keys", "name", "complaint"),
    [
        ({}, "DB_PASSWORD", "A secret cannot be swept"),
        ({"secret_env": {"WORD": "a"}}, "WORD", "A secret cannot be swept"),
        ({"hyperparameters": {"env.name": "a"}}, "name", "--sweep hyperparameters.env.name="),
    ],
)
def test_a_variable_that_cannot_be_swept(client, keys, name, complaint):
    with pytest.raises(BadInputError, match=complaint):
        client.sweeps.submit({"command": "true", **keys}, {}, env={name: ["a", "b"]})


def test_a_sweep_shows_others_only_the_values_of_the_jobs_that_they_see(stack, client, new_user):
    sweep = client.sweeps.submit({"command": "true", "visibility": "private"}, {"n": [1, 2]}, env={"A": ["x"]})
    client.jobs.set_visibility(sweep.jobs[1].id, "everyone")
    with stack.client(new_user()[1]) as other:
        seen = other.sweeps.get(sweep.id)
    assert (seen.hyperparameters, seen.env) == ({"n": ["2"]}, {"A": ["x"]})
