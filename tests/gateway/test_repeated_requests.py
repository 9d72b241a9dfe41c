"""A creation whose answer is lost is tried again by the client, and still happens once."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from standardwebhooks import Webhook

import trainshed
from tests.logins import PASSWORD, Browser
from tests.receivers import WebReceiver

pytestmark = pytest.mark.needs("one_node")


@pytest.fixture
def lost(monkeypatch):
    """Loses the first answer to each of the client's POSTs, and keeps it for the test to see."""
    answers, tries, deliver = [], [], httpx.AsyncHTTPTransport.handle_async_request

    async def lossy(transport, request):
        response = await deliver(transport, request)
        if request.method == "POST":
            tries.append(request)
            if len(tries) % 2:
                await response.aread()
                answers.append(response.json())
                raise httpx.ReadError("The answer was lost.")
        return response

    monkeypatch.setattr(httpx.AsyncHTTPTransport, "handle_async_request", lossy)
    return answers


@pytest.fixture
def user(http, name):
    http.post("/users", json={"name": name, "password": PASSWORD}).raise_for_status()
    return name


def test_a_key_is_made_once(stack, client, user, lost):
    keys = [client.keys.create(user=user), client.keys.create(user=user)]
    keys.append(trainshed.Client.key_by_password(stack.url, user, PASSWORD))
    assert [key.token for key in keys] == [answer["token"] for answer in lost]
    assert sorted(key.id for key in client.keys.list(user=user)) == sorted(key.id for key in keys)
    for key in keys:
        with stack.http(key.token) as theirs:
            assert theirs.get("/me").json()["name"] == user


def test_a_join_token_and_a_login_link_are_made_once(stack, client, user, lost):
    assert client.nodes.create_token().token == lost[0]["token"]
    assert client.nodes.create_token().token != lost[0]["token"]
    link = client.users.login_link(user).url
    assert link == lost[-1]["url"]
    with Browser(stack.url) as browser:
        assert browser.log_in(link=link).json()["user"]["name"] == user


@pytest.mark.parametrize("path", ["/keys", "/join-tokens"])
def test_tries_that_overlap_make_one_token_and_a_revoked_one_never_returns(http, name, path):
    def create(_=None):
        return http.post(path, json={}, headers={"Idempotency-Key": name}).raise_for_status().json()

    with ThreadPoolExecutor(6) as pool:
        first, *others = pool.map(create, range(6))
    assert {other["token"] for other in others} == {first["token"]}
    http.delete(f"/keys/{first['id']}" if path == "/keys" else path).raise_for_status()
    assert create()["token"] != first["token"]


def test_an_idempotency_key_gives_nobody_the_token_that_another_credential_got(stack, client, user):
    tokens = set()
    for key in [client.keys.create(user=user) for _ in "12"]:
        with stack.http(key.token) as theirs:
            tokens.add(theirs.post("/keys", headers={"Idempotency-Key": "same"}).json()["token"])
    assert len(tokens) == 2


def test_a_webhook_gets_one_new_secret_one_test_and_one_redelivery(client, lost):
    with WebReceiver() as receiver:
        allowed = client.subscriptions.allow("127.0.0.1", ports=[receiver.port])
        hook = client.subscriptions.create("webhook", url=f"{receiver.url}/hook", types=["queue.deleted"])
        try:
            rotated = client.subscriptions.rotate_secret(hook.id)
            assert rotated.secret == lost[-1]["secret"] != hook.secret
            test = client.subscriptions.test(hook.id)
            [request] = receiver.got["/hook"]
            for secret in (hook.secret, rotated.secret):
                Webhook(secret).verify(request.body, request.headers)
            again = client.subscriptions.redeliver(hook.id, test.id)
            assert [each.id for each in client.subscriptions.deliveries(hook.id)] == [again.id, test.id]
        finally:
            client.subscriptions.delete(hook.id)
            client.subscriptions.disallow(allowed.network)
