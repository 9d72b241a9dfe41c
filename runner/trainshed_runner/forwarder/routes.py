"""Which of a node's settings hold a login, and what a job is given in their place."""

import base64
import contextlib
import re
import secrets
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal
from urllib.parse import SplitResult, unquote, urlsplit

from pydantic import BaseModel, Field

from trainshed_shared.network import LOOPBACK

Kind = Literal["proxy", "socks", "mirror", "hub"]

PIP_CONF = Path("/etc/pip.conf")
_PROXY_VARIABLE = re.compile(r"(?i)(https?|all)_proxy")
_MIRROR_VARIABLE = re.compile(r"(PIP|UV)_\w*(INDEX|MIRROR)\w*|TRAINSHED_CONDA_FORGE")
_PIP_PROXY = re.compile(r"(?m)^(proxy[ \t]*[=:][ \t]*)(\S+)")
_HUB_VARIABLE = "HF_ENDPOINT"
_HTTP, _SOCKS = ("http", "https"), ("socks5", "socks5h")  # SOCKS 4 has no password
_URL = re.compile(r"https?://\S+")


class Route(BaseModel):
    kind: Kind
    url: str  # with its login
    port: int = 0
    # What jobs log in with, so that the port is of no use to the machine's other users.
    token: str = Field(default_factory=lambda: secrets.token_hex(16))

    @property
    def upstream(self) -> SplitResult:
        return urlsplit(self.url)

    @property
    def name(self) -> str:
        """The same after a change of password."""
        return f"{self.kind} {self.upstream.username}@{self.origin}{self.upstream.path}"

    @property
    def origin(self) -> str:
        return f"{self.upstream.scheme}://{self.upstream.netloc.rpartition('@')[2]}"

    @property
    def own_origin(self) -> str:
        return f"http://{LOOPBACK}:{self.port}"

    @property
    def own_origin_with_login(self) -> str:
        scheme = self.upstream.scheme if self.kind == "socks" else "http"
        return f"{scheme}://node:{self.token}@{LOOPBACK}:{self.port}"

    @property
    def stand_in(self) -> str:
        return self.own_origin_with_login + self.upstream.path

    @property
    def user_and_password(self) -> tuple[str, str]:
        return unquote(self.upstream.username or ""), unquote(self.upstream.password or "")

    @property
    def login(self) -> bytes:
        return basic_login(*self.user_and_password)

    def admits(self, login: bytes) -> bool:
        return secrets.compare_digest(login, basic_login("node", self.token))


class Settings(BaseModel):
    """A node's own, or those of its jobs."""

    variables: dict[str, str]
    pip_conf: str

    @classmethod
    def of_node(cls, variables: Mapping[str, str]) -> "Settings":
        text = ""
        with contextlib.suppress(OSError):
            if PIP_CONF.stat().st_mode & 0o004:  # or no sandbox is given it
                text = PIP_CONF.read_text(errors="replace")
        return cls(variables=dict(variables), pip_conf=text)

    def routes(self) -> list[Route]:
        found: dict[tuple[Kind, str], Route] = {}
        self._with_each_login(lambda kind, url: found.setdefault((kind, url), Route(kind=kind, url=url)).url)
        return list(found.values())

    def for_jobs(self, routes: list[Route]) -> "Settings":
        stand_ins = {(route.kind, route.url): route.stand_in for route in routes}
        given = self._with_each_login(lambda kind, url: stand_ins[kind, url])
        if any(route.kind in ("mirror", "hub") for route in routes):  # a proxy cannot reach the node's loopback
            if found := _PIP_PROXY.search(given.pip_conf):  # pip would use this one whatever `no_proxy` says
                given.pip_conf = _PIP_PROXY.sub("", given.pip_conf)
                if not any(map(_PROXY_VARIABLE.fullmatch, given.variables)):
                    given.variables |= dict.fromkeys(("http_proxy", "https_proxy"), found[2])
            for name, other in (("no_proxy", "NO_PROXY"), ("NO_PROXY", "no_proxy")):
                if (before := self.variables.get(name, self.variables.get(other))) != "*":
                    given.variables[name] = ",".join(filter(None, [before, LOOPBACK]))
        return given

    def _with_each_login(self, replace: Callable[[Kind, str], str]) -> "Settings":
        def proxy(written: str) -> str:
            url = written if "://" in written else f"http://{written}"
            if _has_login(url, _SOCKS):
                return replace("socks", url)
            return replace("proxy", url) if _has_login(url) else written

        def mirrors(text: str) -> str:
            return _URL.sub(lambda url: replace("mirror", url[0]) if _has_login(url[0]) else url[0], text)

        def pip_line(line: str) -> str:
            return found[1] + proxy(found[2]) if (found := _PIP_PROXY.match(line)) else mirrors(line)

        variables = dict(self.variables)
        for name, value in self.variables.items():
            if _PROXY_VARIABLE.fullmatch(name):
                variables[name] = proxy(value)
            elif _MIRROR_VARIABLE.fullmatch(name):
                variables[name] = mirrors(value)
            elif name == _HUB_VARIABLE and _has_login(value):
                variables[name] = replace("hub", value)
        lines = [line for line in self.pip_conf.splitlines() if not line.lstrip().startswith(("#", ";"))]
        return Settings(variables=variables, pip_conf="".join(f"{pip_line(line)}\n" for line in lines))


def _has_login(url: str, schemes: tuple[str, ...] = _HTTP) -> bool:
    with contextlib.suppress(ValueError):
        return (parts := urlsplit(url)).scheme in schemes and "@" in parts.netloc
    return False


def basic_login(user: str, password: str) -> bytes:
    return b"Basic " + base64.b64encode(f"{user}:{password}".encode())
