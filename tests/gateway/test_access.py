"""Who may see and change what."""

import re
import subprocess

import httpx
import pytest

import trainshed
from trainshed_deploy.programs.catalogue import POSTGRES
from trainshed_deploy.stack.home import Home

pytestmark = pytest.mark.needs("one_node")


@pytest.fixture(scope="module")
def document(stack):
    return httpx.get(f"{stack.url}/openapi.json", trust_env=False).raise_for_status().json()


def operations(document):
    for template, item in document["paths"].items():
        for method in item:
            yield method, re.sub(r"{\w+}", "1", template)


def test_one_document_describes_every_service(document):
    assert {"/api/v1/keys", "/api/v1/jobs", "/api/v1/datasets", "/api/v1/jobs/{job_id}/logs"} <= document[
        "paths"
    ].keys()
    assert not [path for path in document["paths"] if "internal" in path]
    referred = set(re.findall(r"#/components/schemas/([\w-]+)", str(document)))
    assert "JobSpec" in referred
    assert referred <= document["components"]["schemas"].keys()
    ids = [operation["operationId"] for item in document["paths"].values() for operation in item.values()]
    assert len(ids) == len(set(ids))


def test_the_reference_is_open_and_loads_nothing_from_outside(stack):
    with httpx.Client(base_url=stack.url, trust_env=False) as stranger:
        page = stranger.get("/docs").text
        assert "://" not in page
        assert stranger.get(re.search(r'src="(.*?)"', page)[1]).is_success


def test_services_take_only_the_gateways_word(stack, document, http):
    for service in ("scheduler", "registry", "metrics"):
        with httpx.Client(base_url=f"http://127.0.0.1:{stack.config['ports'][service]}", trust_env=False) as direct:
            direct.headers["Authorization"] = f"Bearer {stack.token}"
            paths = [(method, path) for method, path in operations(document) if path.startswith("/api")]
            paths += [("delete", "/internal/pins/1"), ("get", "/internal/openapi.json")]
            assert {direct.request(method, path).status_code for method, path in paths} == {401, 404}
    assert http.delete("/uploads/%2e%2e/%2e%2e/%2e%2e/internal/pins/1").status_code == 404


def test_seeing_is_not_changing(stack, jobs, new_user):
    (friend, friends_key), (_, strangers_key) = new_user(), new_user()
    shared, common = jobs.run("echo hello", visibility={"users": [friend]}), jobs.run("true")
    with stack.client(friends_key) as friend, stack.client(strangers_key) as stranger:
        assert [line.text for line in friend.logs.read(shared.id)] == ["hello"]
        assert stranger.jobs.get(common.id).id == common.id
        with pytest.raises(trainshed.NotFoundError):
            stranger.jobs.get(shared.id)
        for change in (friend.jobs.stop, friend.jobs.delete, friend.users.create):
            with pytest.raises(trainshed.ForbiddenError):
                change(shared.id)
        with pytest.raises(trainshed.ForbiddenError):
            friend.keys.create(user="admin")


def test_only_its_owner_changes_a_dataset(stack, client, new_user, name, tmp_path):
    (tmp_path / "rows").write_text("1")
    client.datasets.upload(name, tmp_path)
    with stack.client(new_user()[1]) as other:
        assert other.datasets.get(name).version == 1
        with pytest.raises(trainshed.ForbiddenError):
            other.datasets.upload(name, tmp_path)
        with pytest.raises(trainshed.ForbiddenError):
            other.datasets.delete(name, all_versions=True)


def test_secrets_and_keys_are_not_stored_or_shown_in_the_clear(stack, client, new_user, name):
    _, key = new_user()
    with stack.client(key) as creator:
        job = creator.jobs.submit({"command": "echo $TOKEN", "secret_env": {"TOKEN": name}})
        assert creator.jobs.wait(job.id).spec["secret_env"] == {"TOKEN": name}
    assert client.jobs.get(job.id).spec["secret_env"] == {"TOKEN": "********"}
    assert name not in client.jobs.export(job.id)
    with pytest.raises(trainshed.BadInputError, match=r"secret_env\.TOKEN: Only the job's creator"):
        client.jobs.clone(job.id)
    database = Home(stack.home).load().database_url("postgres")
    dump = subprocess.check_output([POSTGRES.find().with_name("pg_dump"), database], text=True)
    assert job.id in dump
    assert name not in dump
    assert key not in dump


def test_a_revoked_key_stops_working(stack, new_user):
    with stack.client(new_user()[1]) as user:
        [key] = user.keys.list()
        user.keys.revoke(key.id)
        with pytest.raises(trainshed.UnauthorizedError):
            user.users.me()


def test_a_ticket_opens_one_path_for_reading(stack, jobs):
    job = jobs.run("echo hello")
    path = f"/api/v1/jobs/{job.id}/logs/download"
    ticket = {"ticket": jobs.client.keys.ticket(path).ticket}
    with httpx.Client(base_url=stack.url, params=ticket, trust_env=False) as browser:
        assert browser.get(path).text == "hello\n"
        assert browser.get(f"/api/v1/jobs/{job.id}").status_code == 401
        assert browser.delete(path).status_code == 401
