"""Downloads from a package mirror or a Hugging Face hub for a job, with the node's login."""

import asyncio
import contextlib
import re
import urllib.request
from collections import deque
from functools import cached_property
from http import HTTPStatus
from urllib.parse import unquote

import h11
import httpx

from trainshed_runner.forwarder.servers import CLOSE, HttpServer, head, refuse

_LARGEST_QUERY = 2**20
_ASKED = re.compile(rb"accept|cache-control|if-.*|range|user-agent")
_ANSWERED = re.compile(
    rb"accept-ranges|cache-control|content-.*|etag|last-modified|link|location|retry-after|x-(error|linked|repo)-.*"
)
_HUB_QUERY = re.compile(r"/api/(models|datasets|spaces)/([^/]+/){1,2}paths-info/")
_HUB_READ = re.compile(
    r"/api/(models|datasets|spaces)(/[^/]+){0,2}(/(revision|tree|refs|commits|auth-check)(/.*)?)?\Z"
    r"|/api/resolve-cache/|(/[^/]+){1,3}/resolve/"
)
_INDEX_PAGE = re.compile(r"text/html|application/vnd\.pypi\.simple")
_PACKAGE = re.compile(r"\.(whl|zip|tar\.gz|tar\.bz2|conda)(\.metadata)?\Z")
_DETOUR = re.compile(r"\.\.|[%;\\?#\x00-\x1f]")  # some servers would read it as another path


class MirrorServer(HttpServer):
    """Fetches the mirror's pages and packages, and nothing else that the login opens, such as its account's page."""

    _LOGIN, _CHALLENGE = b"authorization", (HTTPStatus.UNAUTHORIZED, b"www-authenticate")

    async def _pass_on(
        self, request: h11.Request, rest: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        method, target = request.method.decode(), request.target.decode()
        path = unquote(target.partition("?")[0])
        if not path.startswith("/") or _DETOUR.search(path) or not self._is_open(method, path):
            return refuse(writer, HTTPStatus.FORBIDDEN, "The node's login is only for downloads.")
        asked = [each for each in request.headers if _ASKED.fullmatch(each[0])]
        body = None
        if method == "POST":
            length = int(dict(request.headers).get(b"content-length", 0))
            if length > _LARGEST_QUERY:
                return refuse(writer, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "Ask about fewer files at once.")
            body = rest + await reader.readexactly(max(0, length - len(rest)))
            asked += [each for each in request.headers if each[0] == b"content-type"]
        asked += [(b"authorization", self._route.login), (b"accept-encoding", b"identity")]
        try:
            fetching = self._http.build_request(method, self._route.origin + target, headers=asked, content=body)
            answer = await self._http.send(fetching, stream=True)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            return refuse(writer, HTTPStatus.BAD_GATEWAY, f"The node cannot reach {self._route.origin}: {error!r}")
        async with contextlib.aclosing(answer):
            await self._answer(answer, writer)
        return None

    async def _answer(self, answer: httpx.Response, writer: asyncio.StreamWriter) -> None:
        raw = [(name.lower(), value) for name, value in answer.headers.raw]
        headers = {name: self._with_own_links(value) for name, value in raw if _ANSWERED.fullmatch(name)}
        status = b"HTTP/1.1 %d %s" % (answer.status_code, answer.reason_phrase.encode())
        if answer.request.method == "GET" and self._is_page(answer.headers.get("content-type", "")):
            page = self._with_own_links(await answer.aread())
            headers.pop(b"content-encoding", None)
            writer.write(head(status, [*(headers | {b"content-length": b"%d" % len(page)}).items(), CLOSE]) + page)
            return
        # Without a length, only chunks tell a whole file from one that broke off.
        in_chunks = answer.request.method != "HEAD" and "transfer-encoding" in answer.headers
        writer.write(head(status, [*headers.items(), CLOSE, *[(b"transfer-encoding", b"chunked")] * in_chunks]))
        async for chunk in answer.aiter_raw():
            writer.write(b"%x\r\n%s\r\n" % (len(chunk), chunk) if in_chunks else chunk)
            await writer.drain()
        writer.write(b"0\r\n\r\n" * in_chunks)

    def _is_open(self, method: str, path: str) -> bool:
        # An index keeps its files beside its `simple` pages, or under any path.
        folder = re.sub(r"/\+?simple\Z", "", unquote(self._route.upstream.path).rstrip("/"))
        is_wanted = f"{path}/".startswith(f"{folder}/") or _PACKAGE.search(path)
        return method in ("GET", "HEAD") and bool(is_wanted)

    def _is_page(self, content_type: str) -> bool:
        return bool(_INDEX_PAGE.match(content_type))

    @property
    def _origin_in_links(self) -> str:
        return self._route.own_origin

    def _with_own_links(self, text: bytes) -> bytes:
        mirror = self._route.upstream
        link = rf"https?://([^/\s\"]*@)?\[?{re.escape(mirror.hostname or '')}\]?(:{mirror.port or '(80|443)'})?(?=/)"
        return re.sub(link.encode(), self._origin_in_links.encode(), text)

    @cached_property
    def _http(self) -> httpx.AsyncClient:
        mirror = self._route.upstream
        host = mirror.netloc.rpartition("@")[2]
        proxies = {name.lower().removesuffix("_proxy"): value for name, value in self._settings.variables.items()}
        proxy = proxies.get(mirror.scheme) or proxies.get("all") or self._pip_setting("proxy")
        if urllib.request.proxy_bypass_environment(host, proxies):  # type: ignore[attr-defined]
            proxy = ""
        is_trusted = bool({host, mirror.hostname} & set(self._pip_setting("trusted-host").split()))
        return httpx.AsyncClient(
            verify=False if is_trusted else self._tls,
            proxy=(proxy if "://" in proxy else f"http://{proxy}") if proxy else None,
            trust_env=False,
            timeout=httpx.Timeout(300, connect=30),
            limits=httpx.Limits(max_connections=None),
        )


class HubServer(MirrorServer):
    """Reads the repositories of a Hugging Face hub, and nothing else that the login opens."""

    def _is_open(self, method: str, path: str) -> bool:
        root = unquote(self._route.upstream.path).rstrip("/")
        allowed = {"GET": _HUB_READ, "HEAD": _HUB_READ, "POST": _HUB_QUERY}.get(method)
        is_read = allowed and path.startswith(root) and allowed.match(path, len(root))
        return bool(is_read) or (method in ("GET", "HEAD") and path in self._redirected)

    async def _answer(self, answer: httpx.Response, writer: asyncio.StreamWriter) -> None:
        if (
            answer.has_redirect_location
            and (place := answer.url.join(answer.headers["location"])).host == answer.url.host
        ):
            self._redirected.append(place.path)
        await super()._answer(answer, writer)

    @cached_property
    def _redirected(self) -> deque[str]:
        """Where the hub has lately sent jobs for a file's content, which may be under any path."""
        return deque(maxlen=10_000)

    def _is_page(self, content_type: str) -> bool:
        return False  # a repository's own HTML must stay as it is

    @property
    def _origin_in_links(self) -> str:
        return self._route.own_origin_with_login  # its client follows a link with no login but what that holds
