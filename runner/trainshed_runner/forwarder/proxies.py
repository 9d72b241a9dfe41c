"""Gives a job's connection to an HTTP or SOCKS proxy the node's login."""

import asyncio
import contextlib
from http import HTTPStatus

import h11

from trainshed_runner.forwarder.routes import basic_login
from trainshed_runner.forwarder.servers import CLOSE, HEAD_SECONDS, HttpServer, Server, head, refuse, splice

_OF_THE_HOP = {b"connection", b"keep-alive", b"proxy-authorization", b"proxy-connection"}
_SOCKS_5, _BY_PASSWORD, _NO_METHOD = b"\x05", b"\x02", b"\xff"  # RFC 1928
_LOGIN_1, _ADMITTED, _REFUSED = b"\x01", b"\x00", b"\x01"  # RFC 1929


class ProxyServer(HttpServer):
    """Gives the request the node's login, and then carries bytes both ways."""

    _LOGIN, _CHALLENGE = b"proxy-authorization", (HTTPStatus.PROXY_AUTHENTICATION_REQUIRED, b"proxy-authenticate")

    async def _pass_on(
        self, request: h11.Request, rest: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        if request.method.upper() in (b"TRACE", b"TRACK"):
            return refuse(writer, HTTPStatus.METHOD_NOT_ALLOWED, "The proxy's answer would hold the node's login.")
        proxy = self._route.upstream
        tls = self._tls if proxy.scheme == "https" else None
        try:
            answers, onward = await asyncio.open_connection(proxy.hostname, proxy.port or (443 if tls else 80), ssl=tls)
        except OSError as error:
            return refuse(writer, HTTPStatus.BAD_GATEWAY, f"The node cannot reach {self._route.origin}: {error}")
        headers = [each for each in request.headers.raw_items() if each[0].lower() not in _OF_THE_HOP]
        headers += [(b"Proxy-Authorization", self._route.login), *[CLOSE] * (request.method != b"CONNECT")]
        with contextlib.closing(onward):
            onward.write(
                head(b"%s %s HTTP/%s" % (request.method, request.target, request.http_version), headers) + rest
            )
            await splice(reader, writer, answers, onward)
        return None


class SocksServer(Server):
    """Takes the job's login, gives the node's to the proxy, and then carries bytes both ways."""

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        proxy = self._route.upstream
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError), contextlib.ExitStack() as opened:
            async with asyncio.timeout(HEAD_SECONDS):
                if not await self._admits(reader, writer):
                    return
                answers, onward = await asyncio.open_connection(proxy.hostname, proxy.port or 1080)
                opened.callback(onward.close)
                writer.write(_LOGIN_1 + await self._log_in(answers, onward))
            await splice(reader, writer, answers, onward)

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


def _counted(field: bytes) -> bytes:
    return bytes([len(field)]) + field


async def _read_counted(reader: asyncio.StreamReader) -> bytes:
    return await reader.readexactly(ord(await reader.readexactly(1)))
