"""Wheels and a conda channel of our own, on loopback."""

import base64
import contextlib
import functools
import hashlib
import http.server
import importlib.metadata
import io
import json
import tarfile
import threading
import zipfile
from pathlib import Path

USERNAME, PASSWORD = "ci", "open-sesame-4711"  # for what lies under /private/


def write_wheel(folder, name, version="1.0", says=None):
    """Importing it prints its name, or what it `says`, and so does running its script."""
    about, file = f"{name}-{version}.dist-info", folder / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(file, "w") as wheel:
        wheel.writestr(f"{name}.py", f"print({says or name!r})\ndef main(): pass")
        wheel.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{about}/entry_points.txt", f"[console_scripts]\n{name} = {name}:main\n")
        wheel.writestr(f"{about}/RECORD", "".join(f"{path},,\n" for path in wheel.namelist()))
    return file


class PackageIndex(http.server.ThreadingHTTPServer):
    request_queue_size = 128  # uv opens 50 connections at once, and one that finds the queue full waits a second

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), functools.partial(_Quiet, directory=folder))
        self._folder, self.url = folder, f"http://127.0.0.1:{self.server_port}"
        self.pip_options = f"--no-index --find-links {self.url}/"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def add_wheel(self, name, version="1.0", index=None):
        """With an `index`, it is under URL/INDEX as in a simple index. Else it is among the links at the top."""
        (folder := self._folder / index / name if index else self._folder).mkdir(parents=True, exist_ok=True)
        write_wheel(folder, name, version)

    def add_setuptools(self, index):
        """Packed from our own installation."""
        installed = importlib.metadata.distribution("setuptools")
        (folder := self._folder / index / "setuptools").mkdir(parents=True)
        with zipfile.ZipFile(folder / f"setuptools-{installed.version}-py3-none-any.whl", "w") as wheel:
            for file in installed.files:
                if file.suffix != ".pyc" and file.name != "RECORD":
                    wheel.writestr(str(file), file.read_binary())
            wheel.writestr(
                f"setuptools-{installed.version}.dist-info/RECORD", "".join(f"{path},,\n" for path in wheel.namelist())
            )

    def add_conda_channel(self, name, files):
        """A channel with one package, both of this name. Returns the channel's address."""
        record = {"name": name, "version": "1.0", "build": "0", "build_number": 0, "depends": [], "subdir": "noarch"}
        paths = {"paths_version": 1, "paths": [{"_path": path, "path_type": "hardlink"} for path in files]}
        package = self._folder / name / "noarch" / f"{name}-1.0-0.tar.bz2"
        package.parent.mkdir(parents=True)
        with tarfile.open(package, "w:bz2") as archive:
            about = {"info/index.json": json.dumps(record), "info/paths.json": json.dumps(paths)}
            for path, text in (files | about).items():
                info = tarfile.TarInfo(path)
                info.size, info.mode = len(text.encode()), 0o755
                archive.addfile(info, io.BytesIO(text.encode()))
        record |= {"sha256": hashlib.sha256(package.read_bytes()).hexdigest(), "size": package.stat().st_size}
        listing = {"info": {"subdir": "noarch"}, "packages": {package.name: record}}
        (package.parent / "repodata.json").write_text(json.dumps(listing))
        return f"{self.url}/{name}"


class _Quiet(http.server.SimpleHTTPRequestHandler):
    def send_head(self):
        login = base64.b64encode(f"{USERNAME}:{PASSWORD}".encode()).decode()
        if self.path.startswith("/private/") and self.headers["Authorization"] != f"Basic {login}":
            return self.send_error(401)
        return super().send_head()

    def send_response(self, code, message=None):
        super().send_response(code, message)
        if code == 304:  # uv takes it for a change otherwise
            path = Path(self.translate_path(self.path))
            modified = (path / "index.html" if path.is_dir() else path).stat().st_mtime
            self.send_header("Last-Modified", self.date_time_string(modified))

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def index_open_to_jobs(stack, folder):
    with PackageIndex(folder) as index:
        stack.open_to_jobs(index.server_port)
        yield index
        index.shutdown()
        stack.open_to_jobs()
