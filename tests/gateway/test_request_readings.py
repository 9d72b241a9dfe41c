"""The gateway checks and records what the service will read, however the body is written."""

import pytest

pytestmark = pytest.mark.needs("one_node")

JSON = {"Content-Type": "application/json"}
NAMED = '{"members": ["admni"]}'


@pytest.mark.parametrize(
    "body",
    [
        *(NAMED.encode(encoding) for encoding in ("utf-16", "utf-16-be", "utf-32", "utf-32-le", "utf-8-sig")),
        rb'{"memb\u0065rs": ["admni"]}',
        b'{"members": [], "members": ["admni"]}',
        b'{"members": [true]}',
    ],
)
def test_named_users_must_exist_however_json_is_written(http, body):
    answer = http.post("/queues", content=body, headers=JSON).json()
    assert "members: There is no user" in answer["detail"]


@pytest.mark.parametrize("body", ["members: [admni]".encode("utf-16"), rb'"memb\x65rs": [admni]', b"members: [true]"])
def test_named_users_must_exist_however_yaml_is_written(http, new_queue, body):
    assert "members: There is no user" in http.patch(f"/queues/{new_queue()}", content=body).json()["detail"]


@pytest.mark.parametrize(
    "body",
    [b"members: [admin]", '{"members": ["admin"]}'.encode("utf-16"), b"{" + b" " * 100_000 + b'"members": ["admin"]}'],
    ids=["yaml", "utf-16", "long"],
)
def test_the_audit_log_has_a_change_however_it_is_written(client, http, new_queue, body):
    path = f"/queues/{new_queue()}"
    http.patch(path, content=body).raise_for_status()
    assert [entry.details for entry in client.audit.list(path=f"/api/v1{path}")] == [{"members": ["admin"]}]


def test_the_users_of_a_jobs_widest_audience_must_exist(http):
    job = {"command": "true", "max_visibility": {"users": ["admni"]}}
    for path, body in (("/jobs", job), ("/sweeps", {"job": job})):
        assert "max_visibility.users: There is no user" in http.post(path, json=body).json()["detail"]
