"""packages.py ACTION UV PATH...: installs Python packages with uv. The actions are the functions in `_ACTIONS`."""

import configparser
import contextlib
import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import venv
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

_PIP_OPTION = re.compile(r"(?m)^(-i|--index-url|--no-index|--trusted-host|--pre)\b[ =]*(\S*)")
_ONLY_PIP_READS = re.compile(r"(?m)^(--trusted-host[ =]+\S+|--pre|--prefer-binary)$")
_ADD_LOCAL_PACKAGES = "import os, site; p = os.environ.get('TRAINSHED_PACKAGES'); p and site.addsitedir(p)\n"
_LEFT_BY_BUILDS = re.compile(r"\.egg-info\Z|\Abuild\Z|\A__pycache__\Z")


def requirements(prefix: Path) -> None:
    """Makes a virtual environment of this Python, with the packages of requirements.txt."""
    venv.create(prefix, symlinks=True)
    add(prefix)
    prepare_for_jobs(prefix)


def add(prefix: Path) -> None:
    """Installs requirements.txt in an environment."""
    os.environ["PATH"] = f"{prefix}/bin:{os.environ['PATH']}"
    if (prefix / "conda-meta").is_dir():
        os.environ["CONDA_PREFIX"] = str(prefix)
    limits = [f"--{name}={name}.txt" for name in ("constraints", "excludes") if Path(f"{name}.txt").exists()]
    install = ["pip", "install", "--python", prefix / "bin/python", *as_pip_would()]
    with cache_in(prefix) as cache:
        uv(*install, "--cache-dir", cache / "uv", "--refresh", *limits)
    forget_logins(prefix)


def project(root: Path, source: Path) -> None:
    """Makes ROOT/venv as `uv sync` does, without the packages that are in the code. It lists those in ROOT."""
    request, code = read_request(), Path("code").absolute()
    shutil.copytree(source, code, symlinks=True)
    folder, prefix = code / request["project"], root / "venv"
    os.environ["UV_PROJECT_ENVIRONMENT"], os.environ["UV_PYTHON_INSTALL_DIR"] = str(prefix), str(root / "python")
    os.environ["PATH"] = f"{sys.base_prefix}/bin:{os.environ['PATH']}"  # the node's Python, if it suits the project
    if (mirror := pip_setting("index-url")) and not os.environ.keys() & {"UV_DEFAULT_INDEX", "UV_INDEX_URL"}:
        # As a setting of the user's, which the project's own default index overrides.
        Path(".config/uv").mkdir(parents=True)
        Path(".config/uv/uv.toml").write_text(f"[[index]]\nurl = {json.dumps(mirror)}\ndefault = true\n")
    with cache_in(root) as cache, as_repository(code):
        chosen = [f"--extra={name}" for name in request["extras"]] + [f"--group={name}" for name in request["groups"]]
        chosen += ["--directory", str(folder), "--cache-dir", str(cache / "uv")]
        uv("sync", "--no-install-local", "--refresh", *chosen)
        uv("export", "--frozen", "--quiet", "--no-hashes", "--output-file", Path("all").absolute(), *chosen)
    workspace = next(each for each in (folder, *folder.parents) if (each / "uv.lock").exists()).relative_to(code)
    found = re.findall(r"(?m)^(-e )?(\.\S*)", Path("all").read_text(encoding="utf-8"))
    listed = [(os.path.normpath(workspace / path), (), bool(editable)) for editable, path in found]
    (root / "local.json").write_text(json.dumps(listed))
    link_uv(prefix)
    prepare_for_jobs(prefix)
    forget_logins(prefix)


def local(target: Path, built: Path, source: Path, code: Path, cache: Path) -> None:
    """Installs packages of the code in TARGET, without what they depend on, which it lists there.

    CODE is where the job will have its code. What building adds to it, such as compiled modules, is put in BUILT.
    """
    request = read_request()
    if not code.samefile(source):
        shutil.copytree(source, code, symlinks=True, dirs_exist_ok=True)
    wanted = []
    for path, _, editable in request["packages"]:
        if not (code / path).exists():
            sys.exit(f"error: The job's code has no `{path}`. A path starts at the code's folder.")
        wanted.append("-e " * editable + (code / path).as_uri())
    install = ["pip", "install", "--python", request["python"], "--prefix", target, "--no-deps", "--link-mode=copy"]
    with as_repository(code):
        uv(*install, "--cache-dir", cache, "--directory", code / request["project"], *as_pip_would(*wanted))
    for script in target.glob("bin/*"):  # they must start the job's Python, which sees both layers
        if (content := script.read_bytes()).startswith(b"#!") and b"python" in content.partition(b"\n")[0]:
            script.write_bytes(b"#!/usr/bin/env python\n" + content.partition(b"\n")[2])
    for folder, inner, names in os.walk(code):
        inner[:] = [name for name in inner if not _LEFT_BY_BUILDS.search(name)]
        for path in (Path(folder, name).relative_to(code) for name in names):
            if not os.path.lexists(source / path):
                (built / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(code / path, built / path, follow_symlinks=False)
    found = importlib.metadata.distributions(path=list(map(str, target.glob("lib/*/site-packages"))))
    installed = {str(canonicalize_name(each.name)): each for each in found}
    needs = sorted(set(dependencies(installed, code, request["packages"])))
    (target / "contents.json").write_text(json.dumps({"names": sorted(installed), "needs": needs}))


def dependencies(
    installed: dict[str, importlib.metadata.Distribution], code: Path, packages: list[Any]
) -> Iterator[str]:
    """With their extras, and without those on one another."""
    extras = {(code / path).as_uri(): chosen for path, chosen, _ in packages}
    pending = [
        (name, extra)
        for name, each in installed.items()
        for extra in ["", *extras.get(json.loads(each.read_text("direct_url.json") or "{}").get("url"), ())]
    ]
    for name, extra in pending:  # which grows meanwhile
        for needed in map(Requirement, installed[name].requires or ()):
            if needed.marker and not needed.marker.evaluate({"extra": extra}):
                continue
            if (inner := canonicalize_name(needed.name)) in installed:
                pending += [(inner, each) for each in needed.extras if (inner, each) not in pending]
            else:
                needed.marker = None
                yield str(needed)


@contextlib.contextmanager
def cache_in(folder: Path) -> Iterator[Path]:
    """The user's, if the runner has put it there. It is on the environment's mount, so that files are linked."""
    if (cache := folder / ".package-cache").is_dir():
        yield cache
    else:
        with tempfile.TemporaryDirectory(dir=folder) as temporary:
            yield Path(temporary)


@contextlib.contextmanager
def as_repository(code: Path) -> Iterator[None]:
    """A job's code has no `.git`, and a project that takes its version from git's tags would not build."""
    if (code / ".git").exists() or not shutil.which("git"):
        yield
        return
    git = ["git", "-C", str(code), "-c", "user.name=build", "-c", "user.email=build@localhost"]
    for command in ("init --quiet", "commit --quiet --allow-empty --message=Code", "tag v0.0.0"):
        subprocess.run([*git, *command.split()], check=True)
    yield
    shutil.rmtree(code / ".git")


def as_pip_would(*more: str) -> list[str]:
    """The options with which uv reads requirements.txt, with `more` lines, and the node's settings as pip does."""
    file = Path("requirements.txt").absolute()
    written = _PIP_OPTION.findall(text := file.read_text(encoding="utf-8"))
    file.unlink()  # it may be the runner's, and not ours to write to
    file.write_text("\n".join([_ONLY_PIP_READS.sub("", text), *more]), encoding="utf-8")
    names = {name for name, _ in written}
    options = [
        f"--requirements={file}",
        "--index-strategy=unsafe-best-match",
        *["--prerelease=allow"] * ("--pre" in names),
    ]
    options += [f"--allow-insecure-host={host}" for name, host in written if name == "--trusted-host"]
    mirror = os.environ.pop("UV_DEFAULT_INDEX", "") or os.environ.pop("UV_INDEX_URL", "")
    os.environ.pop("UV_INDEX_URL", None)
    if (mirror := pip_setting("index-url") or mirror) and not names & {"-i", "--index-url", "--no-index"}:
        os.environ["UV_DEFAULT_INDEX"] = mirror
    # A folder that the sandbox lacks would be an error to uv.
    others = [url for url in pip_setting("extra-index-url").split() if url.startswith("http")]
    if others and "--no-index" not in names:
        os.environ["UV_INDEX"] = " ".join(others)
    return options


def pip_setting(name: str, conf: str | None = None, variables: Mapping[str, str] = os.environ) -> str:
    """`conf` is the text of pip.conf, in place of this system's."""
    settings = configparser.RawConfigParser(strict=False)
    with contextlib.suppress(OSError, configparser.Error):
        settings.read_string(Path("/etc/pip.conf").read_text(errors="replace") if conf is None else conf)
    written = settings.get("install", name, fallback="") or settings.get("global", name, fallback="")
    return variables.get(f"PIP_{name.upper().replace('-', '_')}", written)


def uv(*arguments: object) -> None:
    variables = {"UV_NO_PROGRESS": "1", "UV_SYSTEM_CERTS": "1", "UV_INSECURE_HOST": pip_setting("trusted-host")}
    variables |= {"SSL_CERT_FILE": pip_setting("cert"), "UV_HTTP_TIMEOUT": pip_setting("default-timeout")}
    given = {name: value for name, value in variables.items() if value} | os.environ | ssh_variables()
    if code := subprocess.call([sys.argv[2], *map(str, arguments)], env=given):
        sys.exit(code)


def ssh_variables() -> dict[str, str]:
    """For `git+ssh://` packages. The key stays in memory."""
    if not (key := os.environ.get("GIT_SSH_KEY")):
        return {}
    if not (known_hosts := os.environ.get("GIT_SSH_KNOWN_HOSTS")):
        print("warning: GIT_SSH_KEY is not used without GIT_SSH_KNOWN_HOSTS, which is what `ssh-keyscan HOST` prints.")
        return {}
    options = ["BatchMode=yes", "IdentitiesOnly=yes", "StrictHostKeyChecking=yes", "UpdateHostKeys=no"]
    for option, text in (("IdentityFile", key), ("UserKnownHostsFile", known_hosts)):
        file, name = tempfile.mkstemp(dir="/dev/shm")
        Path(name).unlink()
        os.write(file, "".join(f"{line.strip()}\n" for line in text.strip().splitlines()).encode())
        options.append(f"{option}=/proc/{os.getpid()}/fd/{file}")
    return {"GIT_SSH_COMMAND": " ".join(["ssh -F /dev/null", *(f"-o{option}" for option in options)])}


def read_request() -> Any:
    return json.loads(Path("request.json").read_bytes())


def link_uv(prefix: Path) -> None:
    """For commands that start with `uv run`."""
    if not (prefix / "bin/uv").exists():
        (prefix / "bin/uv").symlink_to(sys.argv[2])


def prepare_for_jobs(prefix: Path) -> None:
    """It sees the packages of a job's code, and has pip. A copy of our own needs no index."""
    packages = next(prefix.glob("lib/*/site-packages"))
    (packages / "local_packages.pth").write_text(_ADD_LOCAL_PACKAGES)
    if (packages / "pip").exists():
        return
    pip = importlib.metadata.distribution("pip")
    if folders := {file.parts[0] for file in pip.files or ()} - {".."}:
        subprocess.run(["cp", "-RLp", *(str(pip.locate_file(name)) for name in folders), packages], check=True)


def forget_logins(prefix: Path) -> None:
    """Installers write down where a package came from."""
    for record in [*prefix.glob("lib/*/site-packages/*.dist-info/direct_url.json"), *prefix.glob("conda-meta/*.json")]:
        text, count = re.subn(rb"(https?://)[^\s/\"]+@", rb"\1", record.read_bytes())
        if count:
            record.write_bytes(text)


_ACTIONS: list[Callable[..., None]] = [requirements, add, project, local, forget_logins]

if __name__ == "__main__":
    next(action for action in _ACTIONS if action.__name__ == sys.argv[1])(*map(Path, sys.argv[3:]))
