"""How the gateway serves the console's files."""

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from tests.harness import REPOSITORY
from trainshed_gateway.console.page import page_headers, serve_console

BROWSER = {"Accept": "text/html"}


@pytest.fixture
def gateway(tmp_path):
    (tmp_path / "assets").mkdir()
    (tmp_path / "assets/index-1234.js").write_text("run();" * 1000)
    (tmp_path / "index.html").write_text((REPOSITORY / "console/index.html").read_text())
    return gateway_for(tmp_path)


def gateway_for(built):
    app = FastAPI()
    serve_console(app, built)
    return TestClient(app)


def test_each_page_gets_a_nonce_of_its_own(gateway):
    pages = [gateway.get("/"), gateway.get("/jobs/t-1", headers=BROWSER)]
    nonces = [page.headers["content-security-policy"].split("'nonce-")[1].partition("'")[0] for page in pages]
    assert nonces[0] != nonces[1]
    assert all(f'content="{nonce}"' in page.text for nonce, page in zip(nonces, pages, strict=True))


def test_programs_get_no_page_for_a_wrong_address(gateway):
    answers = [gateway.get("/jobs"), gateway.post("/", headers=BROWSER), gateway.get("/assets/a.js", headers=BROWSER)]
    assert [answer.status_code for answer in answers] == [404, 404, 404]


def test_assets_are_compressed_and_kept(gateway):
    headers = gateway.get("/assets/index-1234.js").headers
    assert headers["content-encoding"] == "gzip"
    assert "immutable" in headers["cache-control"]


def test_the_policy_admits_nothing_inline_or_from_outside():
    policy = page_headers("evil; script-src *", "abc")["Content-Security-Policy"]
    sources = {source for directive in policy.split("; ") for source in directive.split()[1:]}
    assert sources == {"'none'", "'self'", "'nonce-abc'"}


def test_an_installation_without_it_says_how_to_get_it(tmp_path):
    gateway = gateway_for(tmp_path / "absent")
    assert "TRAINSHED_CONSOLE=require" in gateway.get("/").text
    assert gateway.get("/assets/index-1234.js").status_code == 404
