"""Keys that expire or only read, and service accounts."""

import os
from types import SimpleNamespace

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import trainshed
from tests.database import query
from tests.harness import eventually
from tests.logins import PASSWORD, Browser
from trainshed_proto.limits import KEY_GENERATIONS

pytestmark = pytest.mark.needs("one_node")

RARELY = "0 0 29 2 *"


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


def works(stack, key):
    with stack.http(key.token) as http:
        return http.get("/me").is_success


def test_what_a_stolen_key_made_is_named_and_ends_with_it(stack, client, name):
    client.users.create(name)
    stolen, other = client.keys.create(user=name), client.keys.create(user=name)
    with stack.client(stolen.token) as thief, stack.client(other.token) as owner, Browser(stack.url) as browser:
        owner.schedules.create("own", {"command": "true"}, cron=RARELY)
        thief.users.set_password(name, PASSWORD)
        by_password = trainshed.Client.key_by_password(stack.url, name, PASSWORD)
        browser.log_in(link=thief.users.login_link().url)
        by_session = SimpleNamespace(**browser.post("/keys").json())
        between = thief.keys.create()
        with stack.client(between.token) as second:
            grandchild = second.keys.create(name="spare")
            second.schedules.create("theirs", {"command": "true"}, cron=RARELY)
            hook = second.subscriptions.create("webhook", url="https://hook.invalid/", types=["node.removed"])
            second.keys.revoke(between.id)  # which must not hide where these came from

        with pytest.raises(trainshed.ConflictError) as refusal:
            owner.keys.revoke(stolen.id, made="ask")
        for thing in (
            by_password.id,
            by_session.id,
            f"{grandchild.id} (spare)",
            "password",
            "schedule theirs",
            hook.id,
        ):
            assert thing in str(refusal.value)
        assert other.id not in str(refusal.value)
        keyboard, terminal = map(os.fdopen, os.openpty())
        with keyboard, terminal:
            assert "--revoke-made" in stack.cli("key", "revoke", stolen.id, check=False, stdin=terminal).stderr

        stack.cli("key", "revoke", stolen.id, "--revoke-made")
        assert [key.id for key in owner.keys.list()] == [other.id]
        assert (browser.user, owner.users.me().has_password) == (None, False)
        assert {each.name: each.state for each in owner.schedules.list()} == {"own": "active", "theirs": "paused"}
        assert stolen.id in owner.schedules.get("theirs").reason
        assert owner.subscriptions.get(hook.id).paused


@pytest.mark.parametrize("revoker", ["old", "new", "administrator"])
def test_a_rotation_keeps_the_new_key_and_the_schedules(stack, client, name, revoker):
    client.users.create(name)
    old = client.keys.create(user=name)
    with stack.client(old.token) as before:
        before.schedules.create("nightly", {"command": "true"}, cron=RARELY)
        new = before.keys.create()
        with stack.client(new.token) as after:
            {"old": before, "new": after, "administrator": client}[revoker].keys.revoke(old.id)
            assert (works(stack, old), after.schedules.get("nightly").state) == (False, "active")


def test_a_key_is_revoked_while_the_scheduler_is_down(stack, client, name):
    client.users.create(name)
    stolen, plain = client.keys.create(user=name), client.keys.create(user=name)
    with stack.client(stolen.token) as thief:
        spare = thief.keys.create()
        thief.schedules.create(name, {"command": "true"}, cron=RARELY)
    (supervisor := stack.process("supervisor")).suspend()  # or it would start another
    try:
        stack.process("scheduler").kill()
        with stack.http() as http:
            assert "the scheduler does not answer" in http.delete(f"/keys/{plain.id}?made=ask").json()["detail"]
            assert http.delete(f"/keys/{plain.id}").status_code == 204
            assert http.delete(f"/keys/{stolen.id}?made=revoke").status_code == 503
        assert [works(stack, key) for key in (plain, stolen, spare)] == [False] * 3
    finally:
        supervisor.resume()
    client.keys.revoke(stolen.id, made="revoke")  # as the client repeats it, until the scheduler is back
    assert [each.state for each in client.schedules.list() if each.owner == name] == ["paused"]


def test_a_key_works_after_years_of_daily_rotations_and_their_line_has_an_end(stack, client, name):
    client.users.create(name)
    first = client.keys.create(user=name)
    earlier = [f"k-{number:012x}" for number in range(KEY_GENERATIONS - 2)]
    query(stack, "gateway", "UPDATE credentials SET ancestry = $1 WHERE id = $2", earlier, first.id)
    with stack.client(first.token) as before:
        last = before.keys.create()
    with stack.client(last.token) as after:
        after.schedules.create(name, {"command": "true"}, cron=RARELY)
        with pytest.raises(trainshed.ConflictError, match="administrator"):
            after.keys.create()
    client.keys.revoke(earlier[0], made="revoke")
    assert [works(stack, key) for key in (first, last)] == [False, False]


def test_what_a_key_made_can_be_ended_later_by_its_successor_but_not_by_a_stranger(stack, client, new_user, name):
    client.users.create(name)
    old = client.keys.create(user=name)
    with stack.client(old.token) as before:
        new, thiefs = before.keys.create(), before.keys.create()
    with stack.client(new.token) as after, stack.client(new_user()[1]) as stranger:
        newest = after.keys.create()
        for made in ("ask", "keep", "revoke"):
            with pytest.raises(trainshed.NotFoundError):
                stranger.keys.revoke(old.id, made=made)
        after.keys.revoke(old.id)
        with stack.client(thiefs.token) as thief:
            later = thief.keys.create()
        after.keys.revoke(old.id, made="revoke")
    assert [works(stack, key) for key in (old, thiefs, later, new, newest)] == [False, False, False, True, True]
