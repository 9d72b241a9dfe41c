"""A git server on loopback. /smart/ speaks git's own protocol, /dumb/ serves files, and /private/ wants a token.

It is an LFS server too, which sends clients to `lfs_store` for the content.
"""

import base64
import gzip
import hashlib
import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USERNAME, TOKEN = "reader", "to'ken $(of) 5%s"
_VARIABLES = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}


def lfs_pointer(content):
    oid = hashlib.sha256(content).hexdigest()
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {len(content)}\n"


class Repository:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.git("init", "--initial-branch=main")

    def git(self, *arguments):
        command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments]
        done = subprocess.run(command, cwd=self.folder, env=_VARIABLES, capture_output=True, text=True, check=True)
        return done.stdout.strip()

    def commit(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message=Change")
        self.git("update-server-info")
        return self.git("rev-parse", "HEAD")

    def add_submodule(self, path, url, commit):
        (self.folder / path).mkdir(parents=True)
        self.git("config", "--file=.gitmodules", f"submodule.{path}.path", path)
        self.git("config", "--file=.gitmodules", f"submodule.{path}.url", url)
        self.git("update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")


class GitServer(ThreadingHTTPServer):
    def __init__(self, root, address="127.0.0.1"):
        super().__init__((address, 0), _Handler)
        self.root, self.requests, self.closing = root, [], threading.Event()
        self.host = f"{address}:{self.server_port}"
        self.authorizations, self.lfs_objects, self.lfs_store = set(), {}, f"http://{self.host}/private"
        self.repository = Repository(root / "project")
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def url(self, way="smart"):
        return f"http://{self.host}/{way}/project/.git"

    def add_lfs_object(self, content):
        self.lfs_objects[hashlib.sha256(content).hexdigest()] = content
        return lfs_pointer(content)

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        self.server.authorizations.add(self.headers["Authorization"])
        _, way, rest = self.path.split("/", 2)
        path, _, query = rest.partition("?")
        login = "Basic " + base64.b64encode(f"{USERNAME}:{TOKEN}".encode()).decode()
        if way == "silent":
            self.server.closing.wait()
        elif way == "moved":
            self._answer(302, {"Location": f"/smart/{rest}"})
        elif way == "private" and self.headers["Authorization"] != login:
            self._answer(401, {"WWW-Authenticate": 'Basic realm="git"'})
        elif way == "elsewhere":
            self._answer(302, {"Location": f"http://{rest}"})
        elif path.endswith(".git/info/lfs/objects/batch"):
            self._locate_lfs_objects()
        elif path.startswith("lfs/"):
            self._answer(200, {}, self.server.lfs_objects[path.removeprefix("lfs/")])
        elif way == "dumb":
            file = self.server.root / path
            self._answer(*((200, {}, file.read_bytes()) if file.is_file() else (404, {})))
        else:
            self._run_backend(path, query, speaks_version_2=way != "old")

    def do_POST(self):
        self.do_GET()

    def _locate_lfs_objects(self):
        objects = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["objects"]
        repeated = {"Authorization": self.headers["Authorization"]} if self.headers["Authorization"] else None
        for each in objects:
            download = {"href": f"{self.server.lfs_store}/lfs/{each['oid']}", "header": repeated}
            is_known = each["oid"] in self.server.lfs_objects
            each |= {"actions": {"download": download}} if is_known else {"error": {"code": 404, "message": "None"}}
        self._answer(200, {}, json.dumps({"objects": objects}).encode())

    def _run_backend(self, path, query, speaks_version_2):
        request = self.rfile.read(int(self.headers["Content-Length"] or 0))
        variables = _VARIABLES | {
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", "") if speaks_version_2 else "",
            "PATH_INFO": f"/{path}",
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        request = gzip.decompress(request) if self.headers["Content-Encoding"] == "gzip" else request
        answer = subprocess.run(["git", "http-backend"], input=request, env=variables, capture_output=True).stdout
        head, _, body = answer.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self._answer(int(headers.pop("Status", "200")[:3]), headers, body)

    def _answer(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
