"""What the forwarder does with a job's request. A connection serves one, and whoever sends it is not trusted."""

import abc
import asyncio
import contextlib
import re
import ssl
import urllib.request
from collections import deque
from collections.abc import Iterable
from functools import cached_property
from http import HTTPStatus
from pathlib import Path
from urllib.parse import unquote

import h11
import httpx

from trainshed_runner.core.environments.steps.packages import pip_setting
from trainshed_runner.core.host import CERTIFICATE_VARIABLES
from trainshed_runner.forwarder.routes import Route, Settings, basic_login

_Headers = Iterable[tuple[bytes, bytes]]

_CHUNK, _HEAD_SECONDS, _LARGEST_QUERY = 2**18, 60, 2**20
_CLOSE = (b"connection", b"close")
_OF_THE_HOP = {b"connection", b"keep-alive", b"proxy-authorization", b"proxy-connection"}
_SOCKS_5, _BY_PASSWORD, _NO_METHOD = b"\x05", b"\x02", b"\xff"  # RFC 1928
_LOGIN_1, _ADMITTED, _REFUSED = b"\x01", b"\x00", b"\x01"  # RFC 1929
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


class Server(abc.ABC):
    def __init__(self, route: Route, settings: Settings) -> None:
        self._route, self._settings = route, settings

    @abc.abstractmethod
    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None: ...


class SocksServer(Server):
    """Takes the job's login, gives the node's to the proxy, and then carries bytes both ways."""

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        proxy = self._route.upstream
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError), contextlib.ExitStack() as opened:
            async with asyncio.timeout(_HEAD_SECONDS):
                if not await self._admits(reader, writer):
                    return
                answers, onward = await asyncio.open_connection(proxy.hostname, proxy.port or 1080)
                opened.callback(onward.close)
                writer.write(_LOGIN_1 + await self._log_in(answers, onward))
            await _splice(reader, writer, answers, onward)

    async def _admits(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> bool:
        if await reader.readexactly(1) != _SOCKS_5 or _BY_PASSWORD not in await _read_counted(reader):
            writer.write(_SOCKS_5 + _NO_METHOD)
            return False
        writer.write(_SOCKS_5 + _BY_PASSWORD)
        await reader.readexactly(len(_LOGIN_1))
        user, password = [(await _read_counted(reader)).decode(errors="replace") for _ in range(2)]
        if not (is_admitted := self._route.admits(basic_login(user, password))):
            writer.write(_LOGIN_1 + _REFUSED)
        return is_admitted

    async def _log_in(self, answers: asyncio.StreamReader, onward: asyncio.StreamWriter) -> bytes:
        """Returns the proxy's verdict."""
        onward.write(_SOCKS_5 + _counted(_ADMITTED + _BY_PASSWORD))  # the first is also the method "no login"
        if (method := (await answers.readexactly(2))[1:]) != _BY_PASSWORD:
            return method
        onward.write(_LOGIN_1 + b"".join(_counted(each.encode()) for each in self._route.user_and_password))
        return (await answers.readexactly(2))[1:]


class _HttpServer(Server):
    _LOGIN: bytes
    _CHALLENGE: tuple[HTTPStatus, bytes]

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError, h11.ProtocolError, httpx.HTTPError):
            parser = h11.Connection(h11.SERVER)
            async with asyncio.timeout(_HEAD_SECONDS):
                while (request := parser.next_event()) is h11.NEED_DATA:
                    parser.receive_data(await reader.read(_CHUNK))
            if not isinstance(request, h11.Request):
                return
            if self._route.admits(dict(request.headers).get(self._LOGIN, b"")):
                await self._pass_on(request, parser.trailing_data[0], reader, writer)
            else:
                status, header = self._CHALLENGE
                _refuse(writer, status, "Log in as your job's settings say.", (header, b'Basic realm="node"'))

    @abc.abstractmethod
    async def _pass_on(
        self, request: h11.Request, rest: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        """`rest` has been read after the request's head."""

    def _pip_setting(self, name: str) -> str:
        return pip_setting(name, self._settings.pip_conf, self._settings.variables)

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        for name in filter(
            None, [*map(self._settings.variables.get, CERTIFICATE_VARIABLES), self._pip_setting("cert")]
        ):
            with contextlib.suppress(OSError):
                context.load_verify_locations(**{"capath" if Path(name).is_dir() else "cafile": name})
        return context


class ProxyServer(_HttpServer):
    """Gives the request the node's login, and then carries bytes both ways."""

    _LOGIN, _CHALLENGE = b"proxy-authorization", (HTTPStatus.PROXY_AUTHENTICATION_REQUIRED, b"proxy-authenticate")

    async def _pass_on(
        self, request: h11.Request, rest: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        if request.method.upper() in (b"TRACE", b"TRACK"):
            return _refuse(writer, HTTPStatus.METHOD_NOT_ALLOWED, "The proxy's answer would hold the node's login.")
        proxy = self._route.upstream
        tls = self._tls if proxy.scheme == "https" else None
        try:
            answers, onward = await asyncio.open_connection(proxy.hostname, proxy.port or (443 if tls else 80), ssl=tls)
        except OSError as error:
            return _refuse(writer, HTTPStatus.BAD_GATEWAY, f"The node cannot reach {self._route.origin}: {error}")
        headers = [each for each in request.headers.raw_items() if each[0].lower() not in _OF_THE_HOP]
        headers += [(b"Proxy-Authorization", self._route.login), *[_CLOSE] * (request.method != b"CONNECT")]
        with contextlib.closing(onward):
            onward.write(
                _head(b"%s %s HTTP/%s" % (request.method, request.target, request.http_version), headers) + rest
            )
            await _splice(reader, writer, answers, onward)
        return None


class MirrorServer(_HttpServer):
    """Fetches the mirror's pages and packages, and nothing else that the login opens, such as its account's page."""

    _LOGIN, _CHALLENGE = b"authorization", (HTTPStatus.UNAUTHORIZED, b"www-authenticate")

    async def _pass_on(
        self, request: h11.Request, rest: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        method, target = request.method.decode(), request.target.decode()
        path = unquote(target.partition("?")[0])
        if not path.startswith("/") or _DETOUR.search(path) or not self._is_open(method, path):
            return _refuse(writer, HTTPStatus.FORBIDDEN, "The node's login is only for downloads.")
        asked = [each for each in request.headers if _ASKED.fullmatch(each[0])]
        body = None
        if method == "POST":
            length = int(dict(request.headers).get(b"content-length", 0))
            if length > _LARGEST_QUERY:
                return _refuse(writer, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "Ask about fewer files at once.")
            body = rest + await reader.readexactly(max(0, length - len(rest)))
            asked += [each for each in request.headers if each[0] == b"content-type"]
        asked += [(b"authorization", self._route.login), (b"accept-encoding", b"identity")]
        try:
            fetching = self._http.build_request(method, self._route.origin + target, headers=asked, content=body)
            answer = await self._http.send(fetching, stream=True)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            return _refuse(writer, HTTPStatus.BAD_GATEWAY, f"The node cannot reach {self._route.origin}: {error!r}")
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
            writer.write(_head(status, [*(headers | {b"content-length": b"%d" % len(page)}).items(), _CLOSE]) + page)
            return
        # Without a length, only chunks tell a whole file from one that broke off.
        in_chunks = answer.request.method != "HEAD" and "transfer-encoding" in answer.headers
        writer.write(_head(status, [*headers.items(), _CLOSE, *[(b"transfer-encoding", b"chunked")] * in_chunks]))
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


def _head(first_line: bytes, headers: _Headers) -> bytes:
    return b"\r\n".join([first_line, *(b"%s: %s" % each for each in headers), b"", b""])


def _refuse(writer: asyncio.StreamWriter, status: HTTPStatus, why: str, *more: tuple[bytes, bytes]) -> None:
    body = f"{why}\n".encode()
    headers = [(b"content-length", b"%d" % len(body)), _CLOSE, *more]
    writer.write(_head(f"HTTP/1.1 {status.value} {status.phrase}".encode(), headers) + body)


def _counted(field: bytes) -> bytes:
    return bytes([len(field)]) + field


async def _read_counted(reader: asyncio.StreamReader) -> bytes:
    return await reader.readexactly(ord(await reader.readexactly(1)))


async def _splice(
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
    answers: asyncio.StreamReader,
    onward: asyncio.StreamWriter,
) -> None:
    sending = asyncio.create_task(_carry(reader, onward))
    await _carry(answers, writer)
    sending.cancel()


async def _carry(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError):
        while chunk := await source.read(_CHUNK):
            target.write(chunk)
            await target.drain()
        if target.can_write_eof():
            target.write_eof()
            return
    target.close()
