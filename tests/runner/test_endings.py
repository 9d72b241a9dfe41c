"""How jobs end: stops, limits and failures."""

import pytest

from tests.harness import processes_with

pytestmark = pytest.mark.needs("one_node")


@pytest.mark.parametrize(
    ("command", "keys", "code", "exit_code", "words"),
    [
        ("exit 3", {}, "exit_code", 3, "code 3"),
        ("no-such-program", {}, "exit_code", 127, "not found"),
        ("python -c 'import ctypes; ctypes.string_at(0)'", {}, "signal", 139, "SIGSEGV"),
        ("sleep 600", {"max_runtime": "5s"}, "time_limit", 143, "time limit of 5s"),
        (
            "python -c 'import time; x = b\"x\" * 2**29; time.sleep(600)'",
            {"resources": {"memory": "100Mi"}},
            "out_of_memory",
            137,
            "100 MiB",
        ),
    ],
)
def test_a_failure_says_why_and_keeps_the_outputs(jobs, command, keys, code, exit_code, words):
    job = jobs.run(f"echo kept > /output/partial.txt; {command}", **keys)
    assert (job.state, job.reason_code, job.exit_code) == ("failed", code, exit_code)
    assert words in job.reason
    assert [file.path for file in jobs.client.jobs.outputs(job.id)] == ["partial.txt"]


def test_a_job_starts_with_no_signal_blocked_or_ignored(jobs):
    masks = jobs.printed(jobs.run("grep -E '^Sig(Blk|Ign)' /proc/self/status"))
    assert [int(line.split()[1], 16) & (2**31 - 1) for line in masks] == [0, 0]  # the C library owns the next two


def test_a_job_is_held_to_its_cpu(jobs):
    script = """
        import time
        began = time.monotonic()
        while time.process_time() < 1: pass
        print(time.process_time() / (time.monotonic() - began))
    """
    # Only an upper bound: a busy machine can make the share smaller, never larger.
    assert float(jobs.printed(jobs.run_script(script, resources={"cpu": 0.25}))[0]) < 0.4


def test_a_stop_gives_the_script_its_grace_period_even_under_shells(jobs):
    script = """
        import signal, subprocess, sys
        worker = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)

        def save(*_):
            answer = worker.communicate(b"the worker was still alive")[0]
            subprocess.run(["sleep", "0.5"], check=True)  # a slow save
            open("/output/last.txt", "wb").write(answer)
            print("saved")
            sys.exit(0)

        signal.signal(signal.SIGTERM, save)
        print("ready")
        signal.pause()
    """
    command = "bash -c 'python main.py | tee /tmp/log; echo went on'; echo went on"
    job = jobs.submit_script(script, command=command, stop_grace="10m")
    jobs.await_line(job, "ready")
    job = jobs.wait(jobs.client.jobs.stop(job.id))
    assert (job.state, job.reason, jobs.log(job)) == ("stopped", "Stopped by admin.", ["ready", "saved"])
    assert [(file.path, file.size) for file in jobs.client.jobs.outputs(job.id)] == [("last.txt", 26)]


def test_a_stopped_job_leaves_no_process(jobs, name):
    stubborn = f"exec -a {name} sleep 600"
    job = jobs.submit(f"trap '' TERM; setsid bash -c '({stubborn}) &'; ({stubborn}) & echo ready; wait")
    jobs.await_line(job, "ready")
    assert len(processes_with(name)) >= 2
    job = jobs.wait(jobs.client.jobs.stop(job.id))
    assert (job.state, job.exit_code) == ("stopped", 137)
    assert processes_with(name) == []


def test_a_job_that_ends_takes_its_daemons_along(jobs, name):
    assert jobs.run(f"setsid bash -c '(exec -a {name} sleep 600) &'").state == "succeeded"
    assert processes_with(name) == []


def test_a_queued_job_stops_without_running(jobs):
    jobs.submit("sleep 600", resources={"cpu": 4})
    job = jobs.client.jobs.stop(jobs.submit("true", resources={"cpu": 4}).id)
    assert (job.state, job.attempts, jobs.log(job, follow=True)) == ("stopped", [], [])
    assert jobs.client.jobs.stop(job.id).state == "stopped"


def test_a_stop_at_any_moment_of_the_start_ends_the_job(jobs):
    stopped = [jobs.client.jobs.stop(jobs.submit("sleep 600", stop_grace="10m").id) for _ in range(10)]
    assert {jobs.wait(job).state for job in stopped} == {"stopped"}
