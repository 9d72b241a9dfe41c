"""Passwords, sessions and login links."""

import json
import re

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import trainshed
from tests.logins import PASSWORD, Browser

pytestmark = pytest.mark.needs("one_node")


@pytest.fixture
def person(client, name):
    return client.users.create(name, password=PASSWORD).name


@pytest.fixture
def browser(stack):
    with Browser(stack.url) as browser:
        yield browser


def test_a_session_lasts_from_login_to_logout(browser, person):
    assert browser.get("/login").json() == {"password": True, "sso": None}
    assert browser.get("/login/sso").status_code == 404
    wrong, unknown = browser.log_in(person, "something else"), browser.log_in("nobody-at-all")
    assert (wrong.status_code, wrong.json()) == (401, unknown.json())
    answer = browser.log_in(person, PASSWORD.replace("é", "e\u0301"))
    assert {"HttpOnly", "SameSite=strict", "Path=/api/v1"} <= set(answer.headers["set-cookie"].split("; "))
    assert browser.user == person
    assert browser.get("/jobs").is_success
    assert browser.get("/keys").json()["items"] == []
    cookies = dict(browser.cookies)
    assert browser.delete("/session").status_code == 204
    assert not browser.cookies
    browser.cookies.update(cookies)
    assert browser.user is None


def test_neither_half_of_a_session_opens_anything(stack, browser, person):
    token = browser.log_in(person).json()["csrf_token"]
    [(name, value)] = browser.cookies.items()
    cookie, header, query = {"Cookie": f"{name}={value}"}, {"X-CSRF-Token": token}, {"csrf_token": token}
    with Browser(stack.url) as other:
        for half in (cookie, header, {"Authorization": f"Bearer {value}.{token}"}):
            assert other.get("/me", headers=half).status_code == 401
        assert other.get("/me", headers=cookie, params=query).is_success
        assert other.post("/keys", headers=cookie, params=query).status_code == 401
        planted = {"Cookie": f"{name}=planted; {name}={value}; {name}=too"}
        assert other.get("/me", headers=planted | header).is_success
    viewers = {"Origin": f"http://127.0.0.1:{stack.config['ports']['viewers']}"}
    for method, path in (("GET", "/me"), ("POST", "/keys"), ("POST", "/session"), ("OPTIONS", "/keys")):
        assert browser.request(method, path, headers=viewers).json()["code"] == "foreign_origin"
    shell = f"ws{stack.url.removeprefix('http')}/api/v1/jobs/none/shell"
    for address, status in ((shell, 401), (f"{shell}?csrf_token={token}", 404)):
        with pytest.raises(InvalidStatus, match=str(status)):
            connect(address, additional_headers=cookie, proxy=None)
    assert token not in (stack.home / "logs/gateway.log").read_text()


def test_changing_a_password_takes_the_old_one_and_ends_other_sessions(stack, client, browser, person):
    path, new = f"/users/{person}/password", {"password": "another long one"}
    with Browser(stack.url) as elsewhere:
        assert elsewhere.log_in(person).is_success
        browser.log_in(person)
        for refused, field in (
            (new, "current_password"),
            (new | {"current_password": "not that one"}, "current_password"),
            ({"password": "short", "current_password": PASSWORD}, "password"),
        ):
            assert browser.put(path, json=refused).json()["errors"][0]["field"] == field
        assert browser.put(path, json=new | {"current_password": PASSWORD}).status_code == 204
        assert (browser.user, elsewhere.user) == (person, None)
        assert elsewhere.log_in(person, new["password"]).is_success
    client.users.remove_password(person)
    assert browser.user is None
    assert browser.log_in(person, new["password"]).status_code == 401


def test_a_link_logs_in_once(stack, client, browser, name):
    client.users.create(name)
    link = client.users.login_link(name).url
    assert link.startswith(f"{stack.url}/login#code=")
    assert browser.get("/me", headers={"Authorization": f"Bearer {link.partition('=')[2]}"}).status_code == 401
    assert browser.log_in(link=link).json()["user"]["name"] == name
    assert browser.log_in(link=link).json()["code"] == "expired"
    assert browser.post("/login/links", json={"user": "admin"}).status_code == 403
    assert browser.put(f"/users/{name}/password", json={"password": PASSWORD}).status_code == 204


def test_up_prints_a_link_for_the_administrator(stack, browser):
    link = re.search(r"http\S+#code=\w+", stack.cli("up", "--detach").stderr)[0]
    assert browser.log_in(link=link).json()["user"]["name"] == "admin"


def test_a_disabled_user_is_shut_out_until_enabled(stack, client, browser, person):
    browser.log_in(person)
    with stack.client(client.keys.create(user=person).token) as theirs:
        ticket = {"ticket": theirs.keys.ticket("/api/v1/me").ticket}
        assert client.users.update(person, disabled=True).disabled
        with pytest.raises(trainshed.UnauthorizedError, match="is disabled"):
            theirs.users.me()
        assert browser.get("/me", params=ticket).status_code == 401
        assert browser.log_in(person).json()["code"] == "user_disabled"
        client.users.update(person, disabled=False, admin=True)
        assert theirs.users.me().admin
        assert browser.user is None
        for last_way_in in (person, "admin"):
            with pytest.raises(trainshed.ConflictError):
                theirs.users.update(last_way_in, admin=False)
        client.users.update(person, admin=False)
        with pytest.raises(trainshed.ForbiddenError):
            theirs.users.update(person, admin=True)


def test_the_command_line_logs_in_by_password_and_leaves_no_key_behind(stack, client, name, tmp_path):
    stack.cli("user", "create", name, "--password", input=f"{PASSWORD}\n")
    theirs = {"XDG_CONFIG_HOME": str(tmp_path), "TRAINSHED_HOME": ""}
    logged_in = stack.cli("login", stack.url, "--user", name, "--json", input=f"{PASSWORD}\n", env=theirs)
    assert json.loads(logged_in.stdout)["name"] == name
    stack.cli("user", "password", input=f"{PASSWORD}\nanother long one\n", env=theirs)
    [key] = client.keys.list(user=name)
    assert key.name.startswith("login on ")
    stack.cli("logout", env=theirs)
    assert not list(client.keys.list(user=name))
    assert trainshed.Client.key_by_password(stack.url, name, "another long one", read_only=True).read_only
