"""Large files that travel straight to and from the store."""

import hashlib
import os

import httpx
import pytest

from tests.database import query
from trainshed import BadInputError
from trainshed._transfer.store import Store
from trainshed_proto.limits import CHUNK_BYTES

pytestmark = pytest.mark.needs("one_node")


@pytest.fixture
def large(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/a.txt").write_text("small")
    (file := tmp_path / "data/large.bin").write_bytes(os.urandom(4 * CHUNK_BYTES + 5))
    return file


@pytest.fixture
def requests(monkeypatch):
    """The client's requests. Those of a `refused` method reach the store only once."""

    class Requests(list):
        refused = ()

    seen, send, send_to_the_store = Requests(), httpx.AsyncClient.send, Store._send

    async def watch(self, request, **options):
        seen.append(request.url.path.rpartition("/")[2])
        return await send(self, request, **options)

    def watch_the_store(self, url, body, headers):
        method = "POST" if body else "GET"
        is_refused = method in seen.refused and f"store {method}" in seen
        seen.append(f"store {method}")
        return send_to_the_store(self, "nowhere:" if is_refused else url, body, headers)

    monkeypatch.setattr(httpx.AsyncClient, "send", watch)
    monkeypatch.setattr(Store, "_send", watch_the_store)
    return seen


def test_a_large_file_passes_by_the_gateway(client, name, large, requests, tmp_path):
    client.datasets.upload(name, large)
    assert client.datasets.download(name, tmp_path / "back")[0].read_bytes() == large.read_bytes()
    assert (requests.count("store POST"), requests.count("store GET"), requests.count("pieces")) == (5, 4, 0)
    requests.clear()
    client.datasets.upload(name, large)
    assert "store POST" not in requests


@pytest.mark.parametrize("method", ["POST", "GET"])
def test_the_gateway_takes_over_where_the_store_is_lost(client, name, large, requests, tmp_path, method):
    requests.refused, up, down = [method], [], []
    client.datasets.upload(name, large.parent, progress=up.append)
    client.datasets.download(name, tmp_path / "back", progress=down.append)
    assert requests.count(f"store {method}") > 1
    assert (tmp_path / "back/large.bin").read_bytes() == large.read_bytes()
    assert up[-1].done == down[-1].done == up[-1].total


def test_a_file_that_is_replaced_meanwhile_is_not_uploaded_as_a_mix(client, name, large):
    (successor := large.with_suffix(".new")).write_bytes(os.urandom(large.stat().st_size))

    def replace(transfer):
        if transfer.moved and successor.exists():
            successor.replace(large)

    with pytest.raises(BadInputError, match="changed while it was read"):
        client.datasets.upload(name, large, progress=replace)


def test_what_came_through_the_gateway_leaves_directly_unless_its_object_is_shared(
    stack, name, large, requests, http, monkeypatch
):
    monkeypatch.setenv("TRAINSHED_DIRECT_TRANSFERS", "0")
    with stack.client() as client:
        client.datasets.upload(name, large.parent)
    assert "store POST" not in requests
    chunks = http.get(f"/datasets/{name}/versions/1/direct/large.bin").json()["items"]
    assert b"".join(httpx.get(each["url"], trust_env=False).content for each in chunks) == large.read_bytes()[:-5]
    assert http.get(f"/datasets/{name}/versions/1/direct/a.txt").json()["items"] == []


def test_a_form_takes_only_the_chunk_that_it_was_made_for(stack, http, new_user, name):
    checksum = hashlib.sha256(name.encode()).hexdigest()
    [form] = http.post("/uploads/direct", json={"pieces": [{"checksum": checksum, "size": len(name)}]}).json()["items"]
    receipts = {"pieces": [{"checksum": checksum, "receipt": form["receipt"]}]}

    def is_taken(text, **changes):
        fields, file = form["fields"] | changes, {"file": text.encode()}
        return httpx.post(form["url"], data=fields, files=file, trust_env=False).is_success

    assert not is_taken(name.upper())
    assert not is_taken(name, key="elsewhere")
    assert http.post("/uploads/direct/confirm", json=receipts).json()["code"] == "missing_pieces"
    assert is_taken(name)
    with stack.http(new_user()[1]) as other:
        assert other.post("/uploads/direct/confirm", json=receipts).json()["code"] == "missing_pieces"
    http.post("/uploads/direct/confirm", json=receipts).raise_for_status()
    assert http.post("/uploads/missing", json={"checksums": [checksum]}).json() == {"checksums": []}


def test_a_chunk_whose_form_is_confirmed_too_late_stays_missing(stack, http, name):
    checksum = hashlib.sha256(name.encode()).hexdigest()
    [form] = http.post("/uploads/direct", json={"pieces": [{"checksum": checksum, "size": len(name)}]}).json()["items"]
    httpx.post(form["url"], data=form["fields"], files={"file": name.encode()}, trust_env=False).raise_for_status()
    query(stack, "registry", "DELETE FROM packs WHERE key = $1", form["fields"]["key"])  # as the janitor does, a day on
    late = http.post("/uploads/direct/confirm", json={"pieces": [{"checksum": checksum, "receipt": form["receipt"]}]})
    assert "expired" in late.json()["detail"]
    assert http.post("/uploads/missing", json={"checksums": [checksum]}).json() == {"checksums": [checksum]}


def test_a_store_that_checks_no_checksum_gets_no_direct_uploads(store):
    assert store.checks_direct_uploads()
    assert not store.direct.is_checked(lambda form, data: True, store.delete)


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: b"x" + data[:-1]], ids=["short", "wrong"])
def test_a_bad_chunk_from_the_store_is_fetched_through_the_gateway(client, name, large, tmp_path, monkeypatch, damage):
    client.datasets.upload(name, large)
    get = Store.get
    monkeypatch.setattr(Store, "get", lambda *arguments: [damage(b"".join(get(*arguments)))])
    assert client.datasets.download(name, tmp_path / "back")[0].read_bytes() == large.read_bytes()
