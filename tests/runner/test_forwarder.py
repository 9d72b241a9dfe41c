"""Jobs and builds use the node's proxy and mirror, and cannot read their logins."""

import base64
import fcntl
import http.server
import os
import socket
import socketserver
import subprocess
import sys
import threading

import httpx
import pytest

from tests.fixtures import Jobs
from tests.harness import eventually
from tests.package_index import PASSWORD, USERNAME, PackageIndex
from trainshed_deploy.programs.catalogue import BUBBLEWRAP
from trainshed_runner.core.host import Host
from trainshed_runner.forwarder import routes
from trainshed_runner.forwarder.process import Forwarder
from trainshed_runner.forwarder.routes import Settings
from trainshed_shared.sandbox import Sandbox

LOGIN = "Basic " + base64.b64encode(f"{USERNAME}:{PASSWORD}".encode()).decode()
LARGE = os.urandom(3 * 2**20)


class Upstream(http.server.BaseHTTPRequestHandler):
    """A proxy that answers every request itself, and a mirror whose pages link to it by its full address."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.seen.append(f"{self.command} {self.path}")
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        if LOGIN not in (self.headers["Proxy-Authorization"], self.headers["Authorization"]):
            return self.send_error(407)
        self.send_response(200)
        if self.command == "CONNECT":
            self.end_headers()
            self.close_connection = True
            return self.wfile.write(self.rfile.readline().upper())
        if self.path.endswith(".whl"):
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            self.close_connection = True
            return self.wfile.write(b"%x\r\n%s\r\n" % (len(LARGE), LARGE) + b"0\r\n\r\n" * ("cut" not in self.path))
        body = body or f'<a href="http://{self.server.address}/files/a.whl">'.encode()
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return self.wfile.write(body)

    do_POST = do_TRACE = do_CONNECT = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.fixture
def upstream():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Upstream) as server:
        server.seen, server.address = [], f"127.0.0.1:{server.server_port}"
        server.url = f"http://{USERNAME}:{PASSWORD}@{server.address}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def forward(tmp_path, monkeypatch):
    """Starts a forwarder as a runner would, and returns what jobs are given."""
    monkeypatch.setattr(routes, "PIP_CONF", tmp_path / "pip.conf")
    fcntl.flock(lock := os.open(tmp_path, os.O_RDONLY), fcntl.LOCK_EX)

    def start(**variables):
        forwarder = Forwarder.take_over(tmp_path, variables)
        return forwarder.settings.for_jobs(forwarder.routes)

    yield start
    os.close(lock)
    eventually(lambda: not Forwarder.read(tmp_path).find())  # it ends by itself


def test_the_proxy_gets_the_nodes_login_which_no_request_can_echo(upstream, forward):
    proxy = httpx.URL(forward(http_proxy=upstream.url.removeprefix("http://")).variables["http_proxy"])
    assert PASSWORD not in str(proxy)
    with httpx.Client(proxy=proxy, trust_env=False) as job:
        assert [job.post("http://site.invalid/", content=LARGE).content == LARGE for _ in range(2)] == [True, True]
        assert job.request("TRACE", "http://site.invalid/").status_code == 405
    with httpx.Client(proxy=proxy.copy_with(username="node", password="guess"), trust_env=False) as stranger:
        assert stranger.get("http://site.invalid/").status_code == 407
    with socket.create_connection((proxy.host, proxy.port)) as tunnel:
        login = base64.b64encode(proxy.userinfo)
        tunnel.sendall(b"CONNECT site.invalid:443 HTTP/1.0\r\nProxy-Authorization: Basic %s\r\n\r\nhello\n" % login)
        assert tunnel.makefile("rb").read().endswith(b"\r\n\r\nHELLO\n")
    assert upstream.seen == [*["POST http://site.invalid/"] * 2, "CONNECT site.invalid:443"]


def test_the_mirror_gives_its_pages_and_packages_and_nothing_else(upstream, forward, tmp_path):
    (conf := tmp_path / "pip.conf").write_text(
        f"[global]\n# was {upstream.url}\nindex-url = {upstream.url}/py/simple\n"
    )
    conf.chmod(0o644)
    given = forward(no_proxy="example.org")
    assert PASSWORD not in given.pip_conf
    assert given.variables["no_proxy"] == "example.org,127.0.0.1"
    mirror = httpx.URL(given.pip_conf.split()[-1])
    own = f"http://127.0.0.1:{mirror.port}"
    with httpx.Client(base_url=own, auth=(mirror.username, mirror.password), trust_env=False) as job:
        assert job.get("/py/simple/a/").text == f'<a href="{own}/files/a.whl">'
        assert job.get("/files/a.whl").content == LARGE
        with pytest.raises(httpx.RemoteProtocolError):
            job.get("/files/cut.whl")
        upstream.seen.clear()
        for path in ("/account", "/python", "/py/%2e%2e/account", "/py/%252e%252e/account", "/account;.whl"):
            assert job.get(path).status_code == 403
        assert job.post("/py/simple/").status_code == 403
        assert job.get("/py/simple/a/", auth=None).status_code == 401
    assert upstream.seen == []


class SocksProxy(socketserver.StreamRequestHandler):
    """Demands the login, and answers in place of the host that it is asked for."""

    def handle(self):
        def field():
            return self.rfile.read(ord(self.rfile.read(1)))

        assert (self.rfile.read(1), 2 in field()) == (b"\x05", True)
        self.wfile.write(b"\x05\x02")
        is_known = (self.rfile.read(1), field(), field()) == (b"\x01", USERNAME.encode(), PASSWORD.encode())
        self.wfile.write(bytes([1, not is_known]))
        if is_known and self.rfile.read(4):
            host, _ = field(), self.rfile.read(2)
            self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
            while self.rfile.readline().strip():
                pass
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + host + LARGE)


def test_a_socks_proxy_gets_the_nodes_login(forward):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), SocksProxy) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        written = f"socks5h://{USERNAME}:{PASSWORD}@127.0.0.1:{server.server_address[1]}"
        proxy = httpx.URL(forward(ALL_PROXY=written).variables["ALL_PROXY"])
        assert (proxy.scheme, PASSWORD in str(proxy)) == ("socks5h", False)
        assert httpx.get("http://site.invalid/", proxy=proxy, trust_env=False).content == b"site.invalid" + LARGE
        for stranger in (proxy.copy_with(username="node", password="guess"), proxy.copy_with(userinfo=b"")):
            with pytest.raises(httpx.ProxyError):
                httpx.get("http://site.invalid/", proxy=stranger, trust_env=False)
        forward(ALL_PROXY=written.replace(PASSWORD, "expired"))
        with pytest.raises(httpx.ProxyError, match="Invalid username/password"):
            httpx.get("http://site.invalid/", proxy=proxy, trust_env=False)
        server.shutdown()


class Hub(Upstream):
    """Keeps a file's content under another path, as hubs do."""

    def do_GET(self):
        self.server.seen.append(f"{self.command} {self.path}")
        asked = self.rfile.read(int(self.headers["Content-Length"] or 0))
        if self.headers["Authorization"] != LOGIN:
            return self.send_error(401)
        is_moved = "/resolve/" in self.path
        body = b'[{"type": "file", "path": "w.bin", "size": 7, "oid": "1"}]' if b"w.bin" in asked else LARGE
        self.send_response(302 if is_moved else 200)
        headers = {"X-Repo-Commit": "c" * 40, "X-Linked-Etag": '"e"', "X-Linked-Size": len(LARGE)}
        headers |= {"Location": f"http://{self.server.address}/blobs/e", "Content-Length": 0 if is_moved else len(body)}
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        return self.wfile.write(b"" if is_moved or self.command == "HEAD" else body)

    do_HEAD = do_POST = do_GET  # noqa: N815


def test_hugging_faces_client_reads_the_hubs_repositories_and_nothing_else(upstream, forward, tmp_path):
    upstream.RequestHandlerClass = Hub
    given = forward(HF_ENDPOINT=f"{upstream.url}/hub").variables
    assert PASSWORD not in str(given)
    script = "import huggingface_hub as h; h.hf_hub_download('a/b', 'w.bin', local_dir='.')\n"
    script += "assert h.get_paths_info('a/b', ['w.bin'])[0].size == 7"
    env = given | {"HF_HOME": str(tmp_path), "HF_HUB_DISABLE_TELEMETRY": "1", "HF_TOKEN": "the-users-own"}
    subprocess.run([sys.executable, "-c", script], env=env, cwd=tmp_path, check=True)
    assert (tmp_path / "w.bin").read_bytes() == LARGE
    upstream.seen.clear()
    with httpx.Client(base_url=given["HF_ENDPOINT"], trust_env=False) as job:
        for path in ("api/whoami-v2", "settings/tokens", "api/models/a/b/xet-write-token/main", "a/resolve/%2e%2e/x"):
            assert job.get(path).status_code == 403
        assert job.post("api/models/a/b/commit/main").status_code == 403
    assert upstream.seen == []


def test_a_forwarder_that_knew_fewer_logins_is_replaced(upstream, forward, tmp_path):
    variables = {"http_proxy": upstream.url, "HF_ENDPOINT": upstream.url}
    earlier = forward(http_proxy=upstream.url).variables
    (before := Forwarder.read(tmp_path)).settings.variables = variables
    (tmp_path / "forwarder.json").write_text(before.model_dump_json())
    given = forward(**variables).variables
    assert (given["http_proxy"], PASSWORD in str(given)) == (earlier["http_proxy"], False)


def test_pips_proxy_still_serves_the_other_indexes_beside_a_mirror_with_a_login():
    conf = "[global]\nproxy = http://proxy.invalid:3128\nextra-index-url = https://ada:secret@mirror.invalid/simple\n"
    settings = Settings(variables={}, pip_conf=conf)
    given = settings.for_jobs(settings.routes())
    assert "proxy" not in given.pip_conf
    assert (given.variables["https_proxy"], given.variables["no_proxy"]) == ("http://proxy.invalid:3128", "127.0.0.1")


def test_a_sandbox_has_the_forwarders_pip_conf_in_place_of_the_nodes(upstream, forward, tmp_path):
    (conf := tmp_path / "pip.conf").write_text(f"[global]\nproxy = {upstream.url}\n")
    conf.chmod(0o644)
    given = forward().pip_conf
    sandbox = Forwarder.read(tmp_path).shield(Host(Sandbox.probe(BUBBLEWRAP.obtain(print)))).sandbox
    with sandbox.command("cat /etc/pip.conf", binds=[]) as (argv, descriptors):
        assert subprocess.check_output(argv, pass_fds=descriptors, env={}, text=True) == given
    assert given.startswith("[global]\nproxy = http://node:")


def test_a_new_password_or_a_crash_leaves_what_running_jobs_were_given_in_force(upstream, forward, tmp_path):
    given = forward(https_proxy=upstream.url.replace(PASSWORD, "expired"))
    with httpx.Client(proxy=given.variables["https_proxy"], trust_env=False) as job:
        assert job.get("http://site.invalid/").status_code == 407
        assert forward(https_proxy=upstream.url) == given
        assert job.get("http://site.invalid/").status_code == 200
        (forwarder := Forwarder.read(tmp_path)).find().kill()
        eventually(lambda: not forwarder.find())
        forwarder.keep_running(tmp_path)
        assert job.get("http://site.invalid/").status_code == 200


def test_a_job_and_its_build_log_in_unknowingly_also_while_the_stack_is_down(idle, upstream, tmp_path):
    (tmp_path / "index").mkdir()
    with PackageIndex(tmp_path / "index") as index:
        for name in ("apple", "pear"):
            index.add_wheel(name, index="private/simple")
        idle.env = {name: value for name, value in idle.env.items() if not name.lower().endswith("_proxy")}
        mirror = f"{index.url.replace('://', f'://{USERNAME}:{PASSWORD}@')}/private/simple"
        idle.env |= {"http_proxy": upstream.url, "no_proxy": "127.0.0.1", "PIP_INDEX_URL": mirror}
        with idle.up("--node", "name=a,cpu=2,memory=4Gi").client() as client:
            jobs = Jobs(client, tmp_path)
            job = jobs.submit(
                "python -m pip install -q --disable-pip-version-check --target /cache/more pear\n"
                "PYTHONPATH=/cache/more python -c 'import apple, pear'; env; cat /etc/pip.conf; echo shown\n"
                "while :; do python -c 'import urllib.request as r; r.urlopen(\"http://a.invalid/\")'; sleep 1; done",
                environment={"requirements": {"content": "apple"}},
            )
            jobs.await_line(job, "shown")
            assert {"apple", "pear"} <= set(log := jobs.log(job))
            assert PASSWORD not in "".join(log)
        index.shutdown()
    idle.cli("down", "--keep-jobs")
    upstream.seen.clear()
    eventually(lambda: "GET http://a.invalid/" in upstream.seen)
    forwarder = Forwarder.read(idle.home / "nodes/a")
    idle.down()
    eventually(lambda: not forwarder.find())
