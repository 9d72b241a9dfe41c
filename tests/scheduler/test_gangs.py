"""What holds for the replicas of any distributed job."""

import json

import pytest

from tests.harness import eventually, processes_with

pytestmark = pytest.mark.needs("three_nodes")

APART = {"framework": "custom", "resources": {"cpu": 3}}  # too large to share a node


def timeline(client, job):
    return [entry.message for entry in client.jobs.timeline(job.id)]


def outputs(client, job, folder):
    files = client.jobs.download(job.id, folder)
    return {str(file.relative_to(folder)): file.read_text().strip() for file in files}


MEET = """
    import os, socket, time
    host, port = os.environ["TRAINSHED_SERVER_HOSTS"], int(os.environ["TRAINSHED_SERVER_PORTS"])
    if os.environ["TRAINSHED_ROLE"] == "server":
        with socket.create_server((host, port)) as server:
            print(sorted(server.accept()[0].recv(100).decode() for _ in range(2)), port)
    else:
        while (peer := socket.socket()).connect_ex(("server-0", port)):
            time.sleep(0.05)
        peer.sendall(socket.gethostname().encode())
"""


def test_replicas_find_each_other_by_name_on_ports_of_their_own(jobs, new_queue):
    keys = {"roles": {"server": 1, "client": 2}, "network": "host", "queue": new_queue(host_network="permitted")}
    both = [jobs.submit_script(MEET, framework="custom", resources={"cpu": 0.5}, **keys) for _ in range(2)]
    lines = [jobs.printed(jobs.wait(job))[0].rpartition(" ") for job in both]
    assert [names for names, _, _ in lines] == ["['client-0', 'client-1']"] * 2
    assert lines[0][2] != lines[1][2]


def test_logs_are_merged_with_a_prefix_or_read_by_replica(stack, client, jobs, tmp_path):
    job = jobs.run('echo "I am $TRAINSHED_RANK"', replicas=2, **APART)
    assert {replica.node for replica in job.attempts[0].replicas} == {"a", "b"}
    merged = ["[worker-0] I am 0", "[worker-1] I am 1"]
    assert sorted(stack.cli("job", "logs", job.id).stdout.splitlines()) == merged
    assert sorted(client.logs.download(job.id, tmp_path / "log").read_text().splitlines()) == merged
    assert stack.cli("job", "logs", job.id, "--replica", "worker-1").stdout == "I am 1\n"


def test_the_reason_names_the_first_to_fail_though_a_peer_exits_before_it(client, jobs, name):
    command = f"""
        case $TRAINSHED_RANK in
        0) echo "RuntimeError: Connection reset by peer"; exit 1;;
        1) echo "ValueError: the loss is NaN"; sleep 0.5; exit 7;;
        2) exec -a {name} sleep 600;;
        esac
    """
    job = jobs.run(command, framework="custom", replicas=3)
    assert (job.state, job.reason_code, job.exit_code) == ("failed", "exit_code", 7)
    assert job.reason.startswith("Replica worker-1 failed first, on node ")
    assert job.reason.endswith("ValueError: the loss is NaN")
    assert processes_with(name) == []


def test_none_starts_if_one_cannot_prepare_and_all_are_released(stack, client, jobs, tmp_path):
    replicas = stack.home / "nodes/b/replicas"
    client.nodes.cordon("a")
    try:
        job = jobs.submit("echo started", replicas=2, **APART)
        replicas.mkdir(exist_ok=True)
        for rank in range(2):  # whichever lands on b finds a file where its output folder belongs
            (replicas / f"{job.id}.1.worker-{rank}").mkdir()
            (replicas / f"{job.id}.1.worker-{rank}/output").touch()
    finally:
        client.nodes.uncordon("a")
    job = jobs.wait(job)
    assert (job.state, job.started_at, jobs.log(job)) == ("failed", None, [])
    assert "could not start, on node b" in job.reason
    assert jobs.run("true", framework="custom", replicas=2, resources={"cpu": 4}).state == "succeeded"


def test_a_server_that_never_exits_is_stopped_when_the_workers_end(jobs):
    roles = {"worker": 2, "ps": {"command": "sleep 600"}}
    job = jobs.run("echo done", framework="tensorflow", roles=roles)
    assert (jobs.printed(job), job.exit_code) == (["done", "done"], 0)


def test_outputs_are_joined_and_clashes_kept_apart(client, jobs, tmp_path):
    command = """
        cd /output; echo same > config; echo $TRAINSHED_RANK | tee shard-$TRAINSHED_RANK > model
        [ $TRAINSHED_RANK = 0 ] || echo '{"loss": 0.5}' > metrics.json
    """
    job = jobs.run(command, replicas=2, **APART)
    assert job.metrics == {"loss": 0.5}
    assert outputs(client, job, tmp_path / "out") == {
        "config": "same",
        "model": "0",
        ".replicas/worker-1/model": "1",
        "shard-0": "0",
        "shard-1": "1",
        "metrics.json": json.dumps({"loss": 0.5}),
    }
    assert any(message.startswith("Several replicas wrote 'model'.") for message in timeline(client, job))


def test_a_retry_gives_every_replica_the_shards_of_one_step(client, jobs, release):
    command = """
        cd /output
        if [ $TRAINSHED_ATTEMPT = 2 ]; then echo $(cat shard-*.pt); exit; fi
        for step in 1 2; do
            echo $step > shard-$TRAINSHED_RANK.pt
            until [ -e /cache/$step ]; do sleep 0.02; done
        done
        # The second replica dies before it has written its part of step 3.
        if [ $TRAINSHED_RANK = 0 ]; then echo 3 > shard-0.pt; echo wrote; sleep 600; fi
        until [ -e /cache/3 ]; do sleep 0.02; done
        exit 1
    """
    job, last_save = jobs.submit(command, replicas=2, resumable=True, retry=1, **APART), None
    for step in "12":
        last_save = eventually(lambda since=last_save: (at := client.jobs.get(job.id).saved_at) != since and at)
        release(job, step)
    jobs.await_line(job, "wrote")
    release(job, "3")
    job = jobs.wait(job)
    assert jobs.printed(job)[-2:] == ["2 2", "2 2"]


@pytest.mark.parametrize("replicas", [1, 2])
def test_a_script_has_all_outputs_saved_when_it_asks(client, jobs, release, replicas, tmp_path):
    command = """
        exec 3> /output/open-$TRAINSHED_RANK.pt; echo half >&3; echo wrote
        until [ -e /cache/go ]; do sleep 0.02; done
        [ $TRAINSHED_RANK = 0 ] && trainshed-save && echo saved
        sleep 600
    """
    job = jobs.submit(command, replicas=replicas, **APART)
    eventually(lambda: jobs.log(job).count("wrote") == replicas)
    release(job)
    jobs.await_line(job, "saved")
    assert outputs(client, job, tmp_path / "out") == {f"open-{rank}.pt": "half" for rank in range(replicas)}


def test_a_stop_ends_all_replicas_and_is_no_failure(client, jobs):
    job = jobs.submit("echo up; sleep 600", replicas=2, retry=3, **APART)
    eventually(lambda: jobs.log(job) == ["up", "up"])
    client.jobs.stop(job.id)
    job = jobs.wait(job)
    assert (job.state, job.reason, len(job.attempts)) == ("stopped", "Stopped by admin.", 1)
