"""Any process of the stack may die during a job."""

from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import psutil
import pytest

from tests.harness import eventually, processes_with

pytestmark = pytest.mark.needs("one_node")

COUNTER = """
    import itertools, os, time
    for number in itertools.count():
        print(number)
        if os.path.exists("/cache/go"):
            break
        time.sleep(0.01)
    open("/output/last", "w").write(str(number))
"""


def restart_of(stack, name):
    """Kills a child, and returns a wait for its successor."""
    victim = stack.process(name)
    victim.kill()

    def is_back():
        try:
            return stack.process(name) != victim and stack.is_ready()
        except psutil.NoSuchProcess:  # its pid is still the dead one's
            return False

    return lambda: eventually(is_back, timeout=120)


def streamed_states(client, job):
    events = client.events.follow(jobs=[job.id], types=["job.*"], after="earliest")
    return [event.data["state"] for event in islice(events, 4)]


@pytest.mark.parametrize(
    "victim",
    [
        "gateway",
        "scheduler",
        "registry",
        "metrics",
        "leader",
        "bridge",
        "postgres",
        "nats",
        "minio",
        "ray-head",
        "node-a",
    ],
)
def test_killing_a_service_loses_no_job_log_line_or_event(stack, jobs, release, victim, tmp_path):
    through, during = jobs.submit_script(COUNTER), jobs.submit_script(COUNTER)
    with ThreadPoolExecutor() as pool:
        followers = [pool.submit(jobs.log, job, follow=True) for job in (through, during)]
        listener = pool.submit(streamed_states, jobs.client, during)
        for job in (through, during):
            jobs.await_line(job, "5")
        wait_for_restart = restart_of(stack, victim)
        release(during)  # it ends while the victim is down
        wait_for_restart()
        release(through)
        for job, follower in zip((through, during), followers, strict=True):
            ended = jobs.wait(job)
            [last] = jobs.client.jobs.download(job.id, tmp_path / job.id)
            expected = [str(number) for number in range(int(last.read_text()) + 1)]
            assert jobs.printed(ended) == follower.result(timeout=60) == expected
            assert len(ended.attempts) == 1
        assert listener.result(timeout=60) == ["queued", "starting", "running", "succeeded"]


def test_a_machine_that_restarts_takes_its_job_along_and_saves_the_rest(stack, jobs, name):
    job = jobs.submit(f"echo kept > /output/partial; echo ready; exec -a {name} sleep 600")
    jobs.await_line(job, "ready")
    wait_for_restart = restart_of(stack, "node-a")
    stack.owner(job).kill()
    wait_for_restart()
    job = jobs.wait(job)
    assert (job.state, job.reason_code, jobs.log(job)) == ("failed", "node_lost", ["ready"])
    assert [file.path for file in jobs.client.jobs.outputs(job.id)] == ["partial"]
    assert processes_with(name) == []
    assert jobs.run("true", resources={"cpu": 4}).state == "succeeded"
