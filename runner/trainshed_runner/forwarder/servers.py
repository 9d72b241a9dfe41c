"""What the forwarder's servers share. A connection serves one request, and whoever sends it is not trusted."""

import abc
import asyncio
import contextlib
import ssl
from collections.abc import Iterable
from functools import cached_property
from http import HTTPStatus
from pathlib import Path

import h11
import httpx

from trainshed_runner.core.environments.steps.packages import pip_setting
from trainshed_runner.core.host import CERTIFICATE_VARIABLES
from trainshed_runner.forwarder.routes import Route, Settings

_Headers = Iterable[tuple[bytes, bytes]]

_CHUNK, HEAD_SECONDS = 2**18, 60
CLOSE = (b"connection", b"close")


class Server(abc.ABC):
    def __init__(self, route: Route, settings: Settings) -> None:
        self._route, self._settings = route, settings

    @abc.abstractmethod
    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None: ...


class HttpServer(Server):
    _LOGIN: bytes
    _CHALLENGE: tuple[HTTPStatus, bytes]

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError, h11.ProtocolError, httpx.HTTPError):
            parser = h11.Connection(h11.SERVER)
            async with asyncio.timeout(HEAD_SECONDS):
                while (request := parser.next_event()) is h11.NEED_DATA:
                    parser.receive_data(await reader.read(_CHUNK))
            if not isinstance(request, h11.Request):
                return
            if self._route.admits(dict(request.headers).get(self._LOGIN, b"")):
                await self._pass_on(request, parser.trailing_data[0], reader, writer)
            else:
                status, header = self._CHALLENGE
                refuse(writer, status, "Log in as your job's settings say.", (header, b'Basic realm="node"'))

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


def head(first_line: bytes, headers: _Headers) -> bytes:
    return b"\r\n".join([first_line, *(b"%s: %s" % each for each in headers), b"", b""])


def refuse(writer: asyncio.StreamWriter, status: HTTPStatus, why: str, *more: tuple[bytes, bytes]) -> None:
    body = f"{why}\n".encode()
    headers = [(b"content-length", b"%d" % len(body)), CLOSE, *more]
    writer.write(head(f"HTTP/1.1 {status.value} {status.phrase}".encode(), headers) + body)


async def splice(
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
