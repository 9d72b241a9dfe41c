"""Each job's network, on real nodes."""

import socket

import pytest

import trainshed
from tests.database import query
from tests.harness import eventually, processes_with
from trainshed_shared.processes import is_alive

pytestmark = pytest.mark.needs("three_nodes")

SMALL = {"cpu": 0.5, "memory": "256Mi"}
SERVE = "echo $TRAINSHED_JOB_ID > id; python -m http.server {port}"
FETCH = """python -c "
import sys, time, urllib.request
for _ in range(600):
    try:
        sys.exit(print(urllib.request.build_opener(urllib.request.ProxyHandler({{}})).open('{url}').read().decode().strip()))
    except OSError:
        time.sleep(0.1)
" """
REACHES = "(echo > /dev/tcp/{}/{}) 2>/dev/null && echo open || echo closed"


def apart(command, **keys):
    """One replica on each of two nodes."""
    roles = {"one": {"resources": {"cpu": 3, **keys}}, "two": {"resources": {"cpu": 3, **keys}}}
    return {"command": command, "framework": "custom", "roles": roles}


def pods_of(job):
    return processes_with(f"replicas/{job.id}.")


def in_shell(stack, job, command):
    return stack.cli("job", "shell", job.id, "--", "bash", "-c", command).stdout.strip()


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def test_two_jobs_listen_on_one_port_and_each_finds_only_its_own(stack, client, jobs, new_queue, port):
    servers = [jobs.submit(SERVE.format(port=port), resources=SMALL) for _ in range(2)]
    for job in servers:
        eventually(lambda job=job: client.jobs.get(job.id).state == "running")
        assert in_shell(stack, job, FETCH.format(url=f"http://127.0.0.1:{port}/id")) == job.id
    for keys in ({}, {"network": "host", "queue": new_queue(host_network="permitted")}):
        assert jobs.printed(jobs.run(REACHES.format("127.0.0.1", port), resources=SMALL, **keys)) == ["closed"]
    assert "private" in stack.cli("job", "get", servers[0].id).stdout.partition("Network")[2].splitlines()[0]


def test_a_job_reaches_the_gateway_and_what_its_queue_opens(stack, jobs, new_queue):
    ports = stack.config["ports"]
    command = "; ".join(REACHES.format("127.0.0.1", ports[name]) for name in ("gateway", "nats", "postgres"))
    assert jobs.printed(jobs.run(command)) == ["open", "closed", "closed"]
    queue = new_queue(open_addresses=[f"localhost:{ports['nats']}"])
    assert jobs.printed(jobs.run(command, queue=queue)) == ["open", "open", "closed"]


def test_only_a_platform_administrator_permits_the_nodes_network(stack, client, new_queue, new_user):
    user, key = new_user()
    queue = new_queue(admins=[user])
    with stack.client(key) as theirs:
        for change in ({"host_network": "permitted"}, {"open_addresses": ["10.0.0.0/8"]}):
            with pytest.raises(trainshed.ForbiddenError):
                theirs.queues.update(queue, change)
        with pytest.raises(trainshed.BadInputError, match="does not permit `network: host`"):
            theirs.jobs.submit({"command": "true", "network": "host", "queue": queue})


def test_devices_on_several_nodes_bring_the_nodes_network_unless_that_is_forbidden(client, jobs, new_queue):
    job = apart("echo $TRAINSHED_HOST", gpu=1) | {"queue": new_queue(host_network="permitted")}
    assert client.jobs.dry_run(job).network == "host"
    for other in (apart("true"), job | {"network": "private"}, job | {"queue": new_queue(host_network="forbidden")}):
        assert client.jobs.dry_run(other).network == "private"
    ran = jobs.run(**job)
    assert (ran.attempts[0].network, jobs.printed(ran)) == ("host", ["127.0.0.1"] * 2)


def test_by_default_the_nodes_network_comes_without_the_nodes_services(stack, client, jobs, port):
    ports = stack.config["ports"]
    tries = [REACHES.format("127.0.0.1", ports[name]) for name in ("gateway", "nats", "postgres")]
    job = apart(f"{'; '.join(tries)}; {FETCH.format(url=f'http://one-0:{port}/id')}", gpu=1)
    job["roles"]["one"]["command"] = f"{SERVE.format(port=port)} >/dev/null 2>&1"
    if not client.nodes.get("a").firewall:
        pytest.skip("A firewall needs root, nftables and cgroups v2.")
    assert client.jobs.dry_run(job).network == "host"
    job = jobs.submit(**job)
    jobs.await_line(job, job.id)
    assert jobs.log(job) == ["open", "closed", "closed", job.id]
    assert in_shell(stack, job, tries[-1]) == "closed"
    jobs.wait(client.jobs.stop(job.id))


def test_without_a_firewall_the_job_has_the_nodes_network_except_in_a_cloud(stack, client, new_queue):
    def tried(in_cloud, **keys):
        def attempt():
            query(stack, "scheduler", "UPDATE nodes SET firewall = false, in_cloud = $1", in_cloud)
            found = client.jobs.dry_run(apart("true", gpu=1) | keys)
            is_undone = any(
                each.firewall or each.in_cloud != in_cloud for each in client.nodes.list()
            )  # by a roll call
            return not is_undone and found  # a roll call undoes it

        return eventually(attempt)

    node = client.nodes.get("a")
    try:
        assert tried(in_cloud=False).network == "host"
        assert tried(in_cloud=True, queue=new_queue(host_network="permitted")).network == "host"
        private = tried(in_cloud=True)
        assert (private.network, "has no firewall" in private.notices[-1]) == ("private", True)
    finally:
        query(stack, "scheduler", "UPDATE nodes SET firewall = $1, in_cloud = $2", node.firewall, node.in_cloud)


def test_replicas_on_two_nodes_meet_on_any_port_even_after_their_runners_died(stack, client, jobs, release, port):
    fetch = FETCH.format(url=f"http://one-0:{port}/id")
    job = apart(f"echo started; until [ -e /cache/go ]; do sleep 0.1; done; {fetch}; sleep 600")
    job["roles"]["one"]["command"] = SERVE.format(port=port)
    job = jobs.submit(**job)
    jobs.await_line(job, "started")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
    for node in "ab":
        stack.runner(node).kill()
    release(job)
    jobs.await_line(job, job.id)
    helpers = {each for pod in pods_of(job) for each in pod.children(recursive=True)}
    tunnels = [each for each in helpers if each.cmdline()[-1].endswith("tunnel.py")]
    assert len(tunnels) == 2
    [listener] = (each.laddr for each in tunnels[0].net_connections() if each.status == "LISTEN")
    with socket.create_connection(listener) as stranger:
        stranger.sendall(bytes(32))
        assert stranger.recv(1) == b""
    for replica in ("one-0", "two-0"):
        if owner := stack.owner(job, replica):
            owner.kill()
    eventually(lambda: not pods_of(job) and not any(map(is_alive, helpers)))


def test_replicas_on_one_node_share_their_network_and_memory_but_not_their_names(jobs):
    command = """
        touch /dev/shm/$(hostname); until [ $(ls /dev/shm | wc -l) = 2 ]; do sleep 0.1; done
        echo $(ls /dev/shm /sys/class/net) $(readlink /proc/self/ns/net) $NCCL_HOSTID
    """
    resources = {**SMALL, "labels": {"zone": "west"}}
    first, second = jobs.printed(job := jobs.run(command, framework="pytorch", replicas=2, resources=resources))
    assert first == second
    # Where /dev/net/tun is closed to the user, the device is a pair.
    assert first.replace(" eth0-far", "").startswith("/dev/shm: worker-0 worker-1 /sys/class/net: eth0 lo net:")
    assert first.endswith(f" {job.id}.1.a")


def test_a_gpu_stays_held_while_a_neighbour_of_its_replica_can_open_it(client, jobs, release):
    resources = {**SMALL, "gpu": 1, "gpu_type": "v100"}
    roles = {"early": {"command": "true"}, "late": {"command": "until [ -e /cache/go ]; do sleep 0.1; done"}}
    gang = jobs.submit("true", framework="custom", roles=roles, resources=resources)
    eventually(
        lambda: [each for made in client.jobs.get(gang.id).attempts for each in made.replicas if each.exit_code == 0]
    )
    waiting = jobs.submit("true", resources=resources)
    assert eventually(lambda: client.jobs.why(waiting.id).waits_for) == [gang.id]
    release(gang)
    assert jobs.wait(waiting).state == "succeeded"
