"""Keys that expire or only read, and service accounts."""

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import trainshed
from tests.harness import eventually
from tests.logins import PASSWORD

pytestmark = pytest.mark.needs("one_node")


def test_a_key_expires_and_cannot_make_a_way_in_that_outlasts_it(stack, client, name):
    client.users.create(name)
    brief = client.keys.create(user=name, name="brief", expires_in="1s")
    with stack.client(client.keys.create(user=name, name="hour", expires_in="1h").token) as theirs:
        theirs.keys.create(name="minute", expires_in="1m")
        for outlasting in (
            theirs.keys.create,
            lambda: theirs.keys.create(expires_in="2h"),
            theirs.users.login_link,
            lambda: theirs.users.set_password(name, PASSWORD),
        ):
            with pytest.raises(trainshed.ForbiddenError, match="This key expires on"):
                outlasting()
        assert {key.name for key in theirs.keys.list() if key.last_used_at} == {"hour"}
    with stack.http(brief.token) as late:
        eventually(lambda: late.get("/me").json().get("code") == "expired")
    with pytest.raises(trainshed.BadInputError, match="expires_in: Use 1s to 3650d"):
        client.keys.create(expires_in="999999999999d")


def test_a_read_only_key_reads_but_sees_no_secret_and_opens_no_shell(stack, client, jobs, tmp_path):
    job = jobs.run("echo hello | tee /output/a > /output/b", secret_env={"TOKEN": "hush"})
    with stack.client(client.keys.create(read_only=True).token) as reader:
        assert reader.jobs.get(job.id).spec["secret_env"] == {"TOKEN": "********"}
        assert "hush" not in reader.jobs.export(job.id)
        reader.jobs.download(job.id, tmp_path / "out")
        assert (tmp_path / "out/b").read_text() == "hello\n"
        path = f"/api/v1/jobs/{job.id}/shell"
        with pytest.raises(InvalidStatus, match="403"):
            connect(f"ws{stack.url.removeprefix('http')}{path}?ticket={reader.keys.ticket(path).ticket}", proxy=None)


def test_a_service_account_has_keys_and_cannot_log_in(stack, client, name):
    with pytest.raises(trainshed.BadInputError, match="keys alone"):
        client.users.create(name, service_account=True, password=PASSWORD)
    client.users.create(name, service_account=True)
    with stack.client(client.keys.create(user=name).token) as robot:
        assert robot.users.me().service_account
        for login in (
            robot.users.login_link,
            lambda: robot.users.set_password(name, PASSWORD),
            lambda: client.users.update(name, sso=True),
        ):
            with pytest.raises(trainshed.TrainshedError, match="is a service account"):
                login()
    with pytest.raises(trainshed.ConflictError, match="admin_token"):
        client.keys.revoke("k-settings")


def test_revoking_a_key_ends_the_shell_that_it_opened(stack, client, jobs):
    job, key = jobs.submit("echo up; sleep 600"), client.keys.create()
    jobs.await_line(job, "up")
    address = f"ws{stack.url.removeprefix('http')}/api/v1/jobs/{job.id}/shell"
    with connect(address, additional_headers={"Authorization": f"Bearer {key.token}"}, proxy=None) as shell:
        shell.send('{"type": "start"}')
        assert "started" in shell.recv(60)
        client.keys.revoke(key.id)
        eventually(lambda: shell.close_code is not None, timeout=30)
    [entry] = client.audit.list(credential=key.id)
    assert (entry.path, entry.status) == (f"/api/v1/jobs/{job.id}/shell", 101)
