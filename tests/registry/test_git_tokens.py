import json
import runpy
from functools import partial

import pytest
from alembic import op

from tests.database import query
from tests.git_server import TOKEN, USERNAME, GitServer
from trainshed import BadInputError, ForbiddenError, NotFoundError
from trainshed_registry.app import MIGRATIONS

pytestmark = pytest.mark.needs("one_node")


@pytest.fixture
def server(tmp_path, client):
    with GitServer(tmp_path) as server:
        server.repository.commit({"a": "private"})
        client.git_hosts.add(server.host, username=USERNAME, token=TOKEN)
        yield server
        client.git_hosts.delete(server.host)


def job_from(url):
    return {"command": "cat a", "code": {"git": url}}


def model_from(url):
    return {"training": {"command": "cat a"}, "code": {"git": url}}


def listed(client, server):
    return next(each for each in client.git_hosts.list() if each.host == server.host)


def test_a_token_serves_only_the_users_that_it_is_shared_with(stack, client, server, new_user, name):
    (friends_name, friends_key), (_, strangers_key) = new_user(), new_user()
    private, advice = job_from(server.url("private")), f"git-host share {server.host} --user"
    with stack.client(friends_key) as friend, stack.client(strangers_key) as stranger:
        with pytest.raises(BadInputError, match=advice):
            friend.jobs.submit(private)
        with pytest.raises(ForbiddenError):
            friend.git_hosts.share(server.host, everyone=True)
        said = stack.cli("git-host", "share", server.host, "--user", friends_name).stdout
        assert f"is now for administrators, {friends_name}." in said
        client.git_hosts.add(server.host, username=USERNAME, token=TOKEN)  # a new token keeps its users
        friend.jobs.submit(private)

        with pytest.raises(BadInputError, match=advice):
            stranger.jobs.submit(private)
        with pytest.raises(BadInputError, match=advice):
            stranger.models.register({"name": name, **model_from(server.url("private"))})
        stranger.jobs.submit(job_from(server.url()))  # a public repository needs no token
        shown = [listed(each, server) for each in (friend, stranger)]
        assert [(each.may_use_token, each.username, each.users) for each in shown] == [
            (True, USERNAME, [friends_name]),
            (False, None, []),
        ]

        client.git_hosts.share(server.host, everyone=True)
        stranger.jobs.submit(private)
        stack.http().patch(f"/git-hosts/{server.host}", json={"users": []}).raise_for_status()
        for user in (friend, stranger):
            with pytest.raises(BadInputError, match=advice):
                user.jobs.submit(private)


def test_a_token_that_was_stored_without_users_is_left_to_administrators(stack, client, server, new_user, monkeypatch):
    stored = json.dumps({"username": USERNAME, "token_over_http": False})
    query(stack, "registry", "UPDATE git_hosts SET definition = $1 WHERE name = $2", stored, server.host)
    monkeypatch.setattr(op, "execute", partial(query, stack, "registry"))
    runpy.run_path(next(MIGRATIONS.glob("0003_*.py")))["upgrade"]()
    client.jobs.submit(job_from(server.url("private")))
    with stack.client(new_user()[1]) as member, pytest.raises(BadInputError, match="not shared with you"):
        member.jobs.submit(job_from(server.url("private")))


def test_a_token_is_shared_only_with_users_who_exist(client, server):
    with pytest.raises(BadInputError, match=r"users: .*admni"):
        client.git_hosts.share(server.host, users=["admni"])
    with pytest.raises(BadInputError, match=r"users: .*admni"):
        client.git_hosts.add(server.host, users=["admni"])
    with pytest.raises(NotFoundError):
        client.git_hosts.share("absent.example.com", everyone=True)


def test_a_model_with_code_that_needed_a_token_is_for_the_tokens_users(stack, client, server, new_user, name):
    (friends_name, friends_key), (_, strangers_key) = new_user(), new_user()
    client.git_hosts.share(server.host, users=[friends_name])
    private, public = model_from(server.url("private")), model_from(server.url())
    with stack.client(friends_key) as friend, stack.client(strangers_key) as stranger:
        for _ in range(2):
            client.models.register({"name": name, **private})
        assert friend.models.get(name).version == 2
        with pytest.raises(NotFoundError):
            stranger.models.get(name)

        client.models.register({"name": f"{name}-open", **public})
        with pytest.raises(BadInputError, match=r"visibility: .*may not use the token"):
            client.models.register({"name": f"{name}-open", **private})
        client.models.register({"name": f"{name}-open", "visibility": "everyone", **private})
        assert stranger.models.get(f"{name}-open").version == 2


def test_a_job_passes_code_that_needed_a_token_only_to_the_tokens_users(stack, client, server, new_user):
    (friends_name, friends_key), (_, strangers_key) = new_user(), new_user()
    client.git_hosts.share(server.host, users=[friends_name])
    private = job_from(server.url("private"))
    narrowed, shown = client.jobs.submit(private), client.jobs.submit({**private, "visibility": "everyone"})
    public = client.jobs.submit(job_from(server.url()))
    with stack.client(friends_key) as friend, stack.client(strangers_key) as stranger:
        for hidden in (narrowed, friend.jobs.clone(narrowed.id), friend.jobs.clone(shown.id)):
            with pytest.raises(NotFoundError):
                stranger.jobs.get(hidden.id)
        with pytest.raises(BadInputError, match="not shared with you"):
            stranger.jobs.clone(shown.id)
        assert stranger.jobs.clone(public.id).spec["code"] == public.spec["code"]
