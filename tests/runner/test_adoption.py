"""A replica outlives its runner, and the next one adopts it."""

import contextlib
import fcntl
import os
import signal

import pytest

import trainshed
from tests.harness import eventually, processes_with
from tests.reservations import reservations_of
from trainshed_proto.units import format_duration
from trainshed_runner.journal import JOURNAL_FILE, ReplicaState
from trainshed_shared.processes import descendants_of, is_alive, send_signal

pytestmark = pytest.mark.needs("one_node")

SMALL = {"cpu": 0.25, "memory": "256Mi"}
WAIT = "echo ready; until [ -e /cache/go ]; do sleep 0.05; done"
SECRET = "correct-horse-battery-staple"
TRAINING = """
    import itertools, os, pickle, time
    from aim import Run

    run = Run(system_tracking_interval=None, capture_terminal_logs=False)
    for step in itertools.count():
        for name in ("model.pt", "optimizer.pt"):
            with open(f"/output/{name}", "wb") as file:
                pickle.dump(step, file)
            time.sleep(0.05)
        run.track(step, name="loss", step=step)
        print(step, os.environ["TOKEN"])
        if os.path.exists("/cache/go"):
            break
        time.sleep(0.6)
"""


@contextlib.contextmanager
def no_runner(stack, meanwhile=lambda: None):
    """Ray starts another at once, but that adopts nothing while the bridge stands still."""
    bridges = [bridge := stack.process("bridge"), *descendants_of(bridge)]
    send_signal(bridges, signal.SIGSTOP)
    try:
        (runner := stack.runner()).suspend()
        meanwhile()
        runner.kill()
        eventually(lambda: not is_alive(runner))
        yield
    finally:
        send_signal(bridges, signal.SIGCONT)


def folder_of(stack, job):
    [folder] = stack.home.glob(f"nodes/a/replicas/{job.id}.*")
    return folder


def checkpoints(client, job):
    return [checkpoint.number for checkpoint in client.jobs.checkpoints(job.id)]


def await_adoption(client, job):
    def can_enter():
        with contextlib.suppress(trainshed.TrainshedError):
            return client.shells.run(job.id, ["true"]).exit_code == 0

    eventually(can_enter)


def test_a_running_job_keeps_its_process_log_curve_checkpoints_and_secrets(stack, jobs, client, release, tmp_path):
    job = jobs.submit_script(TRAINING, secret_env={"TOKEN": SECRET}, resumable=True, retain="1h")
    eventually(lambda: checkpoints(client, job))
    owner, log = stack.owner(job), folder_of(stack, job) / "log"
    assert stack.runner() not in owner.parents()
    with no_runner(stack):
        lines = len(log.read_bytes().splitlines())
        eventually(lambda: len(log.read_bytes().splitlines()) > lines + 3)
    await_adoption(client, job)
    assert stack.owner(job) == owner
    assert client.shells.run(job.id, ["sh", "-c", "echo ${#TOKEN}"]).stdout.split() == [b"%d" % len(SECRET)]
    on_disk = [path for path in folder_of(stack, job).rglob("*") if path.is_file() and not path.is_symlink()]
    assert [path for path in on_disk if SECRET.encode() in path.read_bytes()] == []
    newest = checkpoints(client, job)[0]
    eventually(lambda: checkpoints(client, job)[0] > newest + 1)

    def download_two():
        with contextlib.suppress(trainshed.NotFoundError):  # the job goes on saving, and keeps only three
            numbers = checkpoints(client, job)[:2]
            return [client.jobs.download(job.id, tmp_path / str(each), checkpoint=each) for each in numbers]

    for files in eventually(download_two):
        assert (len(files), len({file.read_bytes() for file in files})) == (2, 1)

    release(job)
    ended = jobs.wait(job)
    steps = list(range(len(printed := jobs.printed(ended))))
    assert (printed, len(ended.attempts)) == ([f"{step} ********" for step in steps], 1)
    [curve] = client.runs.curves([job.id], ["loss"]).items
    assert (curve.x, curve.values) == (steps, steps)
    assert client.shells.run(job.id, ["ls", "/output"]).stdout.split() == [b"model.pt", b"optimizer.pt"]
    client.jobs.release(job.id)


def test_a_job_is_adopted_though_a_full_disk_had_kept_its_journal_behind(stack, jobs, client, store, release, tmp_path):
    job = jobs.submit_script(TRAINING, env={"TOKEN": "x"}, resumable=True)
    first = eventually(lambda: checkpoints(client, job))[0]
    behind = (journal := folder_of(stack, job) / JOURNAL_FILE).read_bytes()
    manifest = ReplicaState.model_validate_json(behind).report.saves[-1].artifact.manifest
    eventually(lambda: checkpoints(client, job)[0] > first + 8 and not list(store.listing(manifest)))
    with no_runner(stack, meanwhile=lambda: journal.write_bytes(behind)):
        newest = checkpoints(client, job)[0]
    await_adoption(client, job)
    eventually(lambda: checkpoints(client, job)[0] > newest + 1)
    files = client.jobs.download(job.id, tmp_path / "newest", checkpoint=checkpoints(client, job)[0])
    assert (len(files), len({file.read_bytes() for file in files})) == (2, 1)
    release(job)
    assert ((ended := jobs.wait(job)).state, len(ended.attempts)) == ("succeeded", 1)


def test_a_job_that_is_killed_with_no_runner_resumes_from_what_it_saved_meanwhile(stack, jobs, release):
    save = "head -c 9000 /dev/urandom > /output/model.bin; md5sum < /output/model.bin"
    first = f"{WAIT}; {save}; sleep 6; echo late; sleep 600"
    command = f"if [ -e /output/model.bin ]; then md5sum < /output/model.bin; else {first}; fi"
    job = jobs.submit(command, resumable=True)
    jobs.await_line(job, "ready")
    with no_runner(stack):
        release(job)
        eventually(lambda: b"late" in (folder_of(stack, job) / "log").read_bytes())
        stack.owner(job).kill()
    ended = jobs.wait(job)
    assert jobs.log(ended, attempt=2)[-1] == jobs.log(ended, attempt=1)[1]


def test_jobs_end_by_themselves_and_by_their_limits_with_no_runner(stack, jobs, client, release):
    grow = "python -c \"import time; held = b'x' * 2**29; time.sleep(600)\""
    ends = {"done": "echo 1 > /output/result", "failed": "python -c 'import absent'", "large": grow}
    submitted = {name: jobs.submit(f"{WAIT}\n{end}", resources=SMALL) for name, end in ends.items()}
    submitted["asks"] = jobs.submit(f"{WAIT}\ntrainshed-save", resources=SMALL)
    submitted["shut down"] = jobs.submit(f"trap 'echo bye' TERM; {WAIT.replace('go', 'never')}", resources=SMALL)
    for job in submitted.values():
        jobs.await_line(job, "ready")
    with no_runner(stack):
        stack.owner(submitted["shut down"]).terminate()
        for job in submitted.values():
            release(job)
        eventually(lambda: not any(map(stack.owner, submitted.values())))

    ended = {name: jobs.wait(job) for name, job in submitted.items()}
    assert {name: job.reason_code for name, job in ended.items()} == {
        "done": None,
        "failed": "exit_code",
        "large": "out_of_memory",
        "asks": None,
        "shut down": "node_lost",
    }
    assert [file.path for file in client.jobs.outputs(ended["done"].id)] == ["result"]
    assert "`absent` is missing" in ended["failed"].reason
    assert "Line 2 failed" in ended["failed"].reason
    assert "the platform is out of reach" in jobs.log(ended["asks"])[-1]
    ran = format_duration(ended["done"].goodput.running)  # without the wait for a runner
    assert ["Ran", ran] in map(str.split, stack.cli("job", "get", ended["done"].id).stdout.splitlines())
    assert "bye" in jobs.log(ended["shut down"])


def test_an_adopted_gang_is_reserved_again_and_can_be_stopped(stack, jobs, client):
    command = f"trap 'echo saved > /output/$TRAINSHED_RANK; exit' TERM; {WAIT}"
    job = jobs.submit(command, framework="custom", replicas=2, resources=SMALL)
    eventually(lambda: jobs.log(job) == ["ready"] * 2 and client.jobs.get(job.id).state == "running")
    stack.process("node-a").kill()
    await_adoption(client, job)
    eventually(lambda: reservations_of(stack).count((job.id, "CREATED")) == 2)
    client.jobs.stop(job.id)
    assert (jobs.wait(job).state, [file.path for file in client.jobs.outputs(job.id)]) == ("stopped", ["0", "1"])


def test_the_watches_go_on_after_an_adoption(stack, jobs, client, release):
    script = "import os, time\nwhile not os.path.exists('/cache/go'): print('busy'); time.sleep(0.1)\ntime.sleep(600)"
    job = jobs.submit_script(script, watch={"hang": "3s"})
    jobs.await_line(job, "busy")
    stack.runner().kill()
    await_adoption(client, job)
    release(job)
    assert [alert.kind for alert in eventually(lambda: client.jobs.get(job.id).alerts)] == ["hang"]


def test_a_job_that_was_being_staged_starts_once(stack, jobs):
    jobs.run("true")
    users_cache = max(stack.home.glob("nodes/a/cache/user-*.size"), key=os.path.getmtime).with_suffix(".use")
    with users_cache.open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # staging waits for this
        job = jobs.submit_script("print(1)")
        eventually(lambda: list(stack.home.glob(f"nodes/a/replicas/{job.id}.*/code/main.py")))
        with no_runner(stack):
            pass
    ended = jobs.wait(job)
    assert (jobs.printed(ended), len(ended.attempts)) == (["1"], 1)


def test_damage_to_one_replicas_record_or_last_save_ends_no_other_job(stack, jobs, client, release, store):
    damaged = jobs.submit(WAIT, resources=SMALL)
    unsaved = jobs.submit(f"echo 1 > /output/last.pt; trainshed-save; {WAIT}", resources=SMALL)
    for job in (damaged, unsaved):
        jobs.await_line(job, "ready")
    manifests = {key: store.get(key) for key in store.sizes(f"jobs/{unsaved.id}/1/worker-0/output/manifests")}
    for key in manifests:
        store.put(key, b"damaged\ndamaged\n")
    (folder_of(stack, damaged) / "state.json").write_text("{")
    stack.runner().kill()
    assert (jobs.wait(damaged).reason_code, stack.owner(damaged)) == ("node_lost", None)
    await_adoption(client, unsaved)
    eventually(lambda: any("cannot save its outputs" in each.message for each in client.jobs.timeline(unsaved.id)))
    for key, content in manifests.items():
        store.put(key, content)
    release(unsaved)
    assert jobs.wait(unsaved).state == "succeeded"


def test_the_sandbox_dies_with_its_owner(stack, jobs, name):
    job = jobs.submit(f"echo ready; exec -a {name} sleep 600")
    jobs.await_line(job, "ready")
    stack.owner(job).kill()
    assert (jobs.wait(job).reason_code, processes_with(name)) == ("node_lost", [])
