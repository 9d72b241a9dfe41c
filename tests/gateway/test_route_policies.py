"""A route declares its policy, and the gateway learns it from the route's service."""

import asyncio
import contextlib
import json
from types import SimpleNamespace

import httpx
import pytest
from fastapi import APIRouter, Request

from scripts.openapi import DOCUMENT, build_apps
from trainshed_gateway.access import authentication, named_users
from trainshed_gateway.access.credentials import Credential, Kind
from trainshed_gateway.access.named_users import names_at
from trainshed_gateway.directory import Directory
from trainshed_proto.errors import NotFoundError
from trainshed_proto.limits import JSON_BODY_BYTES
from trainshed_shared.database import Database
from trainshed_shared.identity import Caller
from trainshed_shared.web.policies import UNMARKED, Effect, policy
from trainshed_shared.web.service import API, SignedCaller, create_service


@pytest.fixture(scope="module")
def apps():
    return build_apps()


def declared(apps, method, path):
    """The gateway comes last, since its proxy has every path."""
    policies = (app.route_table.policy_for(method, API + path) for app in reversed(apps.values()))
    return next(filter(None, policies), UNMARKED)


@pytest.mark.parametrize(
    ("method", "path", "effect"),
    [
        ("GET", "/jobs", Effect.READS),
        ("GET", "/events/credential", Effect.CHANGES),
        ("POST", "/runs/query", Effect.READS),
        ("POST", "/jobs/a/outputs/archive", Effect.READS),
        ("POST", "/tickets", Effect.READS),
        ("POST", "/viewers", Effect.VIEWS),
        ("POST", "/uploads/pieces", Effect.PREPARES),
        ("POST", "/jobs/a/archive", Effect.CHANGES),
        ("POST", "/tickets\n", Effect.CHANGES),
        ("DELETE", "/jobs/dry-run", Effect.CHANGES),
        (None, "/jobs/a/shell", Effect.CHANGES),
    ],
)
def test_what_is_not_known_to_read_is_a_change(apps, method, path, effect):
    assert declared(apps, method, path).effect_of(method) == effect


def test_names_are_found_where_a_request_may_give_them(apps):
    [field, *_] = declared(apps, "POST", "/sweeps").user_fields
    assert list(names_at({"job": {"visibility": {"users": ["a", "\0", {}, "b"]}}}, field)) == ["a", "b"]
    assert list(names_at({"job": {"visibility": "private"}}, field)) == []
    assert declared(apps, "POST", "/uploads").user_fields == ()


def test_every_body_that_can_name_users_declares_where(apps):
    document = json.loads(DOCUMENT.read_text())

    def lists_of_users(schema, path=()):
        if "$ref" in schema:
            schema = document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
        if schema.get("type") == "array" and path[-1:] in (("users",), ("members",), ("admins",)):
            yield ".".join(path)
        for choice in schema.get("anyOf", []) + schema.get("oneOf", []):
            yield from lists_of_users(choice, path)
        for key, part in schema.get("properties", {}).items():
            yield from lists_of_users(part, (*path, key))

    checked = 0
    for path, item in document["paths"].items():
        for method, operation in item.items():
            body = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
            fields = set(lists_of_users(body.get("schema", {})))
            assert fields <= set(declared(apps, method.upper(), path.removeprefix(API)).user_fields), (method, path)
            checked += len(fields)
    assert checked > 10


def test_no_route_belongs_to_two_services(apps):
    for name, app in apps.items():
        others = [other.route_table for key, other in apps.items() if key not in (name, "gateway")]
        for route in app.route_table.routes:
            assert not any(table.policy_for(method, route.path) for table in others for method in route.methods), route


class Platform:
    """The real gateway before services that a test writes. Only its database is left out."""

    def __init__(self, app):
        self._app, self._gateway = app, app.state.gateway
        self.audited, self.served, self._running = [], [], {}
        self.restart_gateway()
        for name, peer in self._gateway.services.items():
            peer.http = httpx.AsyncClient(base_url=f"http://{name}", transport=httpx.MockTransport(self._serve))
            self.start(name)

    def start(self, name, **marks):
        """The registry has a route that the gateway has never heard of."""
        router = APIRouter(prefix=API)

        async def count_widgets(request: Request, caller: SignedCaller) -> int:
            self.served.append(caller.name)
            return len(await request.body())

        if name == "registry":
            router.post("/widgets/{name}")(policy(**marks)(count_widgets) if marks else count_widgets)
        self._running[name] = create_service(
            name, signer=self._gateway.signer, lifespan=None, checks=[], routers=[router]
        )

    def stop(self, name):
        del self._running[name]

    def restart_gateway(self):
        vars(self._gateway)["directory"] = Directory(self._gateway.services)

    async def _serve(self, request):
        if request.url.host not in self._running:
            raise httpx.ConnectError("It is down.")
        path = request.extensions.get("target", request.url.raw_path)
        sent = httpx.Request(
            request.method, request.url.copy_with(raw_path=path), headers=request.headers, stream=request.stream
        )
        return await httpx.ASGITransport(self._running[request.url.host]).handle_async_request(sent)

    def ask(self, user, path="/widgets/a", method="POST", **options):
        """The status, and whether the request was audited."""

        async def send():
            async with httpx.AsyncClient(transport=httpx.ASGITransport(self._app), base_url="http://gateway") as http:
                answer = await http.request(method, API + path, headers={"Authorization": f"Bearer {user}"}, **options)
            await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)
            return answer

        self.audited.clear()
        return asyncio.run(send()).status_code, bool(self.audited)


@pytest.fixture
def platform(apps, monkeypatch):
    platform = Platform(apps["gateway"])

    async def by_token(_session, _kind, tokens):
        return Credential("k", Kind.KEY, None, Caller(tokens[0], read_only=tokens[0] == "reader"))

    async def open_entry(*_):
        platform.audited.append(True)

    async def require_users(_session, names):
        if set(names) != {"writer"}:
            raise NotFoundError("There is no such user.")

    monkeypatch.setattr(Database, "transaction", lambda _: contextlib.nullcontext(SimpleNamespace()))
    monkeypatch.setattr(authentication, "by_token", by_token)
    monkeypatch.setattr(authentication, "open_entry", open_entry)
    monkeypatch.setattr(named_users, "require_users", require_users)
    return platform


def test_a_new_route_is_reached_and_is_a_change_until_it_is_marked(platform):
    assert platform.ask("writer") == (200, True)
    assert platform.ask("reader") == (403, True)
    assert platform.ask("writer", content=b" " * (JSON_BODY_BYTES + 1))[0] == 413
    assert platform.ask("writer", method="PUT") == (405, True)
    assert platform.ask("writer", "/gadgets") == (404, True)
    assert platform.served == ["writer"]


def test_one_mark_on_a_new_route_sets_its_effect_its_limit_and_its_users(platform):
    platform.start("registry", effect=Effect.READS, body_limit=2 * JSON_BODY_BYTES, user_fields=["team.members"])
    assert platform.ask("reader") == (200, False)
    assert platform.ask("reader", content=b" " * (JSON_BODY_BYTES + 1))[0] == 200
    assert platform.ask("reader", content=b" " * (2 * JSON_BODY_BYTES + 1))[0] == 413
    assert platform.ask("reader", json={"team": {"members": ["writer"]}})[0] == 200
    assert platform.ask("reader", json={"team": {"members": ["nobody"]}})[0] == 422


def test_an_unmarked_route_is_a_change_while_its_service_is_down(platform):
    assert platform.ask("writer") == (200, True)
    platform.stop("registry")
    assert [platform.ask("writer"), platform.ask("reader")] == [(503, True), (403, True)]
    platform.restart_gateway()
    assert [platform.ask("writer"), platform.ask("reader")] == [(503, True), (503, True)]
    assert platform.ask("writer", content=b" " * (JSON_BODY_BYTES + 1))[0] == 503  # its limit is not known yet
    platform.start("registry")
    platform.stop("viz")
    assert [platform.ask("reader"), platform.ask("writer")] == [(403, True), (200, True)]


def test_a_restarted_service_serves_nothing_that_its_old_policy_admitted(platform):
    platform.start("registry", effect=Effect.READS)
    assert platform.ask("reader") == (200, False)
    platform.served.clear()
    platform.start("registry")
    assert [platform.ask("reader"), platform.ask("reader")] == [(503, False), (403, True)]
    assert platform.served == []
