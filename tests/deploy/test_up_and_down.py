"""One stack that is stopped in every way, and a second one beside it."""

import json
import os
import pty
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.harness import TRAINSHED, Stack, eventually, processes_with
from trainshed_shared.processes import descendants_of, is_alive, send_signal


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    stack = Stack(tmp_path_factory.mktemp("first"))
    try:  # every later start is without options
        yield stack.up("--node", "name=a,cpu=3,memory=4Gi", "--cache-size", "3Gi")
    finally:
        stack.down()


@pytest.fixture
def stack(shared):
    return shared.up()


def family(stack):
    supervisor = stack.process("supervisor")
    return [supervisor, *descendants_of(supervisor)]


def alive(processes):
    return list(filter(is_alive, processes))


def log(client, job):
    return [line.text for line in client.logs.read(job.id)]


def saved(client, job, folder):
    return {file.name: file.read_text() for file in client.jobs.download(job.id, folder / job.id)}


def start(client, command, **keys):
    job = client.jobs.submit({"command": command, "resources": {"cpu": 0.5, "memory": "256Mi"}, **keys})
    eventually(lambda: "started" in log(client, job))
    return job


def daemon(word):
    """A command that leaves a process in another session, without a parent, deaf to SIGTERM."""
    return f"(setsid bash -c 'trap \"\" TERM; exec -a {word}-daemon sleep 600' >/dev/null 2>&1 &)"


def start_endless(client, word):
    job = start(
        client,
        f'echo half > "$TRAINSHED_OUTPUT_DIR/checkpoint"; {daemon(word)}; echo started; sleep 600',
        stop_grace="1s",
    )
    eventually(lambda: has_daemon(word))
    return job


def has_daemon(word):
    return any(each.info["cmdline"][0] == f"{word}-daemon" for each in processes_with(word))


def temporary_folder(stack):
    return Path(json.loads((stack.home / "run/processes.json").read_text())["temp_dir"])


def shut_down(stack):
    processes, folder = family(stack), temporary_folder(stack)
    assert "Waiting for 2 jobs" in stack.cli("down").stderr
    assert not alive(processes)
    assert not folder.exists()


def cut_the_power(stack):
    processes = family(stack)
    send_signal(processes, signal.SIGSTOP)  # so that none sees another die, and tidies up
    send_signal(processes, signal.SIGKILL)
    eventually(lambda: not alive(processes))
    assert (stack.home / "postgres/postmaster.pid").exists()


@pytest.mark.slow
class TestBesideASecondStack:
    @pytest.fixture(scope="class")
    @staticmethod
    def second(shared, tmp_path_factory):
        """It runs in the foreground, without the sandbox."""
        shared.up()
        stack = Stack(folder := tmp_path_factory.mktemp("second"))
        with (folder / "printed").open("w") as printed:
            stack.terminal = subprocess.Popen(
                [*TRAINSHED, "up", "--no-sandbox"], env=stack.env, stdout=printed, stderr=printed
            )
        stack.printed = (folder / "printed").read_text
        try:
            eventually(lambda: "Ctrl-C" in stack.printed() or stack.terminal.poll() is not None, timeout=200)
            assert stack.terminal.poll() is None, stack.printed()
            yield stack.up()
        finally:
            stack.down()
            stack.terminal.wait()

    def test_the_two_share_no_port_key_or_job(self, stack, second):
        assert not set(stack.config["ports"].values()) & set(second.config["ports"].values())
        assert second.http(stack.token).get("/jobs").status_code == 401
        with stack.client() as first, second.client() as other:
            jobs = [(client, client.jobs.submit({"command": "true"})) for client in (first, other)]
            assert [client.jobs.wait(job.id, timeout=60).state for client, job in jobs] == ["succeeded"] * 2
            assert jobs[0][1].id not in [job.id for job in other.jobs.list()]

    def test_up_shows_progress_and_warns(self, second):
        assert "postgres is ready" in second.printed()
        assert "without a sandbox" in second.printed()

    def test_a_job_runs_without_the_sandbox(self, second, tmp_path):
        (tmp_path / "numbers.txt").write_text("1 2 3")
        with second.client() as client:
            job = start(
                client,
                'echo started; cp "$TRAINSHED_DATA_TRAIN"/* "$TRAINSHED_OUTPUT_DIR"',
                datasets={"train": {"path": str(tmp_path / "numbers.txt")}},
            )
            assert client.jobs.wait(job.id, timeout=60).state == "succeeded"
            assert saved(client, job, tmp_path) == {"numbers.txt": "1 2 3"}
            assert [node.sandbox for node in client.nodes.list()] == [False]

    def test_a_retained_replica_can_be_entered_without_the_sandbox(self, second):
        with second.client() as client:
            job = start(client, 'echo started; echo kept > "$TRAINSHED_OUTPUT_DIR/note"', retain="1h")
            client.jobs.wait(job.id, timeout=60)
            assert client.shells.run(job.id, ["sh", "-c", 'cat "$TRAINSHED_OUTPUT_DIR/note"']).stdout == b"kept\n"
            client.jobs.release(job.id)

    def test_a_stop_without_the_sandbox_kills_what_ignores_it(self, second, word):
        with second.client() as client:
            job = start(client, f"{daemon(word)}; trap '' TERM; echo started; sleep 600", stop_grace="1s")
            eventually(lambda: has_daemon(word))
            client.jobs.stop(job.id)
            assert client.jobs.wait(job.id, timeout=60).state == "stopped"
        assert not processes_with(word)

    def test_a_stop_without_the_sandbox_waits_for_a_job_that_is_saving(self, second, tmp_path):
        (code := tmp_path / "code").mkdir()
        (code / "main.py").write_text(
            "import os, signal, time\n"
            "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])\n"
            "print('started', flush=True)\n"
            "signal.sigwait([signal.SIGTERM])\n"
            "print('saving', flush=True)\n"
            f"while not os.path.exists({str(tmp_path / 'go')!r}): time.sleep(0.05)\n"
            "open(os.environ['TRAINSHED_OUTPUT_DIR'] + '/checkpoint', 'w').write('whole')\n"
        )
        with second.client() as client:
            job = start(client, "python main.py; echo unreached", code=code, stop_grace="5m")
            client.jobs.stop(job.id)
            eventually(lambda: "saving" in log(client, job))
            assert client.jobs.get(job.id).state == "stopping"
            (tmp_path / "go").touch()
            assert client.jobs.wait(job.id, timeout=60).state == "stopped"
            assert saved(client, job, tmp_path) == {"checkpoint": "whole"}

    def test_ctrl_c_leaves_no_process_and_spares_the_other_stack(self, stack, second, word):
        with second.client() as client:
            start_endless(client, word)
        processes, others = family(second), family(stack)
        second.terminal.send_signal(signal.SIGINT)
        assert second.terminal.wait(120) == 0
        assert not alive(processes)
        assert not processes_with(word)
        assert alive(others) == others
        assert stack.is_ready()


@pytest.mark.slow
def test_doctor_is_content_with_a_running_stack(stack):
    findings = {each["check"]: each for each in json.loads(stack.cli("doctor", "--json", check=False).stdout)}
    assert findings["stack"]["status"] == findings["sandbox"]["status"] == "ok"


@pytest.mark.slow
def test_up_does_not_change_a_running_stack(stack):
    result = stack.cli("up", "--detach", "--no-sandbox", check=False)
    assert result.returncode == 1
    assert "trainshed down" in result.stderr


SAVES_WHEN_TOLD = """
    cat /output/saved 2>/dev/null && exit
    trap 'sleep 1; echo in its grace period > /output/saved; exit 1' TERM
    echo started; sleep 600 & wait
"""


@pytest.mark.parametrize("interrupt", [shut_down, cut_the_power])
def test_data_outlasts_an_interruption(stack, interrupt, word, tmp_path):
    (tmp_path / "numbers.txt").write_text(word)
    with stack.client() as client:
        client.datasets.upload(f"d{word}", tmp_path / "numbers.txt")
        finished = start(client, "echo started; cp /data/train/* /output", datasets={"train": f"d{word}"})
        client.jobs.wait(finished.id, timeout=60)
        running, resumable = start_endless(client, word), start(client, SAVES_WHEN_TOLD, resumable=True, retry=0)
    token = stack.token

    interrupt(stack)
    assert not processes_with(word)

    with stack.up().client(token) as client:
        assert client.jobs.get(finished.id).state == "succeeded"
        assert log(client, finished) == ["started"]
        assert saved(client, finished, tmp_path) == {"numbers.txt": word}
        assert [file.read_text() for file in client.datasets.download(f"d{word}", tmp_path / "data")] == [word]
        lost = client.jobs.wait(running.id, timeout=90)
        other = client.jobs.wait(resumable.id, timeout=90)
        if interrupt is shut_down:
            assert (lost.state, lost.reason) == ("stopped", "Stopped: the stack was shut down.")
            assert (other.state, other.retries, log(client, other)[-1]) == ("succeeded", 0, "in its grace period")
        else:
            assert {(job.state, job.reason_code) for job in (lost, other)} == {("failed", "node_lost")}
        assert log(client, running) == ["started"]
        assert saved(client, running, tmp_path) == {"checkpoint": "half\n"}
        assert client.jobs.wait(client.jobs.clone(finished.id).id, timeout=60).state == "succeeded"


def keep_jobs(stack):
    assert "Left running on this machine: 1 job" in stack.cli("down", "--keep-jobs").stderr


def signalled(number):
    def send(stack):
        (supervisor := stack.process("supervisor")).send_signal(number)
        eventually(lambda: not is_alive(supervisor), timeout=120)

    return pytest.param(send, id=number.name, marks=pytest.mark.slow)


@pytest.mark.parametrize("stop", [keep_jobs, *map(signalled, (signal.SIGTERM, signal.SIGHUP, signal.SIGKILL))])
def test_a_job_that_cannot_resume_outlives_the_stack_as_one_process(stack, stop, word, release, tmp_path):
    with stack.client() as client:
        counting = f"echo started; until [ -e /cache/go ]; do echo $((n += 1)); sleep 0.05; done; : {word}"
        job = start(client, f"{counting}; echo $n > /output/last")
    processes, gateway = processes_with(word), stack.process("gateway")
    [spool] = stack.home.glob(f"nodes/a/replicas/{job.id}.*/log")

    stop(stack)
    eventually(lambda: not is_alive(gateway))
    size = spool.stat().st_size
    eventually(lambda: spool.stat().st_size > size)
    for change in (["--node", "name=b"], ["--node", "name=a,cpu=1"], ["--forget", "node"], ["--no-sandbox"]):
        assert f"not stored yet ({job.id})" in stack.cli("up", "--detach", *change, check=False).stderr
    assert "may have running jobs" in stack.cli("demo", check=False).stderr
    stack.cli("backup", tmp_path / "backup")
    assert "holds a stack already" in stack.cli("restore", tmp_path / "backup", check=False).stderr

    with stack.up().client() as client:
        assert alive(processes) == processes != []
        release(job)
        ended = client.jobs.wait(job.id, timeout=90)
        assert (ended.state, len(ended.attempts)) == ("succeeded", 1)
        last = int(saved(client, job, tmp_path)["last"])
        assert log(client, job) == ["started", *map(str, range(1, last + 1))]
        assert [(node.name, node.cpu) for node in client.nodes.list()] == [("a", 3)]
    assert json.loads((stack.home / "run/ray/node-a.json").read_text())["cache_bytes"] == 3 * 2**30


def at_a_terminal(stack, answer, *arguments):
    keyboard, terminal = pty.openpty()
    with os.fdopen(keyboard, "r+b", buffering=0) as screen:
        screen.write(answer)
        try:
            command = [*TRAINSHED, *arguments]
            status = subprocess.call(command, env=stack.env, stdin=terminal, stderr=terminal, timeout=200)
            return status, screen.read(65536).decode()
        finally:
            os.close(terminal)


def test_down_at_a_terminal_says_what_would_end_and_asks(stack, word):
    with stack.client() as client:
        job = start(client, f"echo started; sleep 600; : {word}", name="three-weeks", stop_grace="1s")
        status, shown = at_a_terminal(stack, b"\n", "down")
        assert (status, f"{job.id}  admin  three-weeks" in shown, "--keep-jobs" in shown) == (1, True, True)
        assert client.jobs.get(job.id).state in ("starting", "running")
    status, shown = at_a_terminal(stack, b"y\n", "down")
    assert (status, "The stack has stopped." in shown, processes_with(word)) == (0, True, [])


@pytest.mark.slow
@pytest.mark.parametrize("stop", [keep_jobs, signalled(signal.SIGKILL)])
def test_down_ends_with_their_grace_the_jobs_that_were_left(stack, stop, word, tmp_path):
    with stack.client() as client:
        job = start(client, f"{daemon(word)}\n{SAVES_WHEN_TOLD}", stop_grace="5s")
    processes, folder = family(stack), temporary_folder(stack)
    stop(stack)
    assert "Ending 1 job" in stack.cli("down").stderr
    assert not alive(processes)
    assert not processes_with(word)
    assert not folder.exists()
    with stack.up().client() as client:
        assert client.jobs.wait(job.id, timeout=90).reason_code == "node_lost"
        assert saved(client, job, tmp_path) == {"saved": "in its grace period\n"}


@pytest.mark.slow
def test_no_job_is_placed_on_a_node_that_has_not_come_back(idle):
    try:
        with idle.up("--node", "name=a,cpu=1,memory=1Gi", "--node", "name=b,cpu=2,memory=1Gi").client() as client:
            job = start(client, "echo started; sleep 600", resumable=True, resources={"cpu": 2, "memory": "256Mi"})
        idle.cli("down")
        with idle.up("--node", "name=c,cpu=2,memory=1Gi").client() as client:
            [attempt] = eventually(lambda: client.jobs.get(job.id).attempts[1:])
        assert [replica.node for replica in attempt.replicas] == ["c"]
    finally:
        idle.down()


def test_down_spares_a_process_that_took_over_a_pid(idle):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as stranger:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        marks = [{"pid": stranger.pid, "started": started} for started in (f"{boot}/1", "an-earlier-boot/1")]
        (idle.home / "run").mkdir(parents=True)
        roll = {"supervisor": marks[0], "children": dict(zip(("nats", "minio"), marks, strict=True))}
        roll["temp_dir"] = str(idle.home / "temporary")
        (idle.home / "run/processes.json").write_text(json.dumps(roll))
        assert "No stack is running" in idle.cli("down").stderr
        assert is_alive(psutil.Process(stranger.pid))


@pytest.mark.parametrize("how", [["--detach"], []], ids=["detached", "foreground"])
def test_a_busy_port_is_named(idle, how):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = idle.cli("up", *how, "--port", port, check=False)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith(f"Error: Port {port} is in use")


@pytest.mark.parametrize(
    ("nodes", "advice"),
    [(["cpus=4"], "cpu`"), (["memory=16"], "like 16Gi"), (["name=a b"], "letters"), (["cpu=1", "cpu=2"], "own name")],
)
def test_a_bad_node_is_explained(idle, nodes, advice):
    result = idle.cli("up", *(f"--node={node}" for node in nodes), check=False)
    assert result.returncode == 1
    assert result.stderr.startswith("Error: --node")
    assert advice in result.stderr


def test_a_service_has_its_own_settings_and_files_and_nothing_of_the_shell_that_started_it(stack, tmp_path):
    stack.cli("down")
    (tmp_path / "cronsim.py").write_text("raise SystemExit('The current folder hid a module.')")
    command = [sys.executable, "-m", "trainshed", "up", "--detach"]
    subprocess.run(command, cwd=tmp_path, env=stack.env | {"TYPED_SECRET": "1"}, check=True, capture_output=True)
    registry = stack.process("registry")
    assert registry.cmdline()[-2:] == ["trainshed_deploy.stack.web", "registry"]
    assert "registry" in registry.environ()["TRAINSHED_DATABASE_URL"]
    assert not {"TYPED_SECRET", "TRAINSHED_ADMIN_TOKEN"} & registry.environ().keys()
    assert {Path(file.path).name for file in registry.open_files()} == {"registry.log"}
