"""HTTP for the client: errors as exceptions, pages, and retries while a service restarts."""

import asyncio
import contextlib
import functools
import logging
import os
import ssl
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote, unquote

import httpx
from pydantic import BaseModel, ValidationError

from trainshed._login import Login
from trainshed._transfer.store import Store
from trainshed._trust import refuse_if_untrusted
from trainshed_proto.errors import (
    SEARCHING,
    BadInputError,
    Problem,
    TrainshedError,
    UnauthorizedError,
    UnavailableError,
)
from trainshed_proto.fields import Page
from trainshed_proto.nodes import WARNING_HEADER
from trainshed_proto.trust import client_context

if TYPE_CHECKING:
    from websockets.asyncio.client import ClientConnection

log = logging.getLogger("trainshed")
T = TypeVar("T")
Model = TypeVar("Model", bound=BaseModel)

_FIRST_CONTACT_SECONDS = 2  # a server that never answered is more likely absent than restarting
_PROGRESS_SECONDS = 60
_HOW_TO_TRUST = "Get its authority from an administrator, for `trainshed login --ca` or TRAINSHED_TLS_CA."


def segment(name: str) -> str:
    """A name as one part of a path."""
    if name in ("", ".", "..") or "/" in name:
        raise BadInputError(f"`{name}` is not a name or an id.")
    return quote(name, safe="")


def once(idempotency_key: str | None) -> dict[str, bytes]:
    """The Idempotency-Key header for a creation. There is always a key, so that our own retries cannot create twice."""
    return {"Idempotency-Key": (idempotency_key or str(uuid.uuid4())).encode()}


class Transport:
    def __init__(self, login: Login, patience: float) -> None:
        self.url, self.patience = login.url, patience
        self._answered, self._quiet_until = False, 0.0
        self._warned_of = ""
        self.reaches_store = os.environ.get("TRAINSHED_DIRECT_TRANSFERS") != "0"  # until it is found not to
        self._tls = client_context(login.trust) if login.trust else None
        if not login.token.isascii() or not login.token.isprintable():
            raise UnauthorizedError("The API key holds characters that no key has. Copy it again.")
        try:
            self._http = httpx.AsyncClient(
                base_url=f"{login.url}/api/v1",
                headers={"Authorization": f"Bearer {login.token}"} if login.token else {},
                verify=self._tls or login.url.startswith("https:"),  # loading the authorities takes 30 ms
                timeout=httpx.Timeout(120, connect=10),
                limits=httpx.Limits(keepalive_expiry=3),
                trust_env=login.uses_proxies,
            )
        except (httpx.InvalidURL, ValueError) as error:
            raise BadInputError(f"`{login.url}` is not a server's address: {error}.") from None

    @functools.cached_property
    def store(self) -> Store:
        return Store(self.tls_context, use_proxies=self._http.trust_env)

    def tls_context(self) -> ssl.SSLContext:
        return self._tls or httpx.create_ssl_context()

    async def close(self) -> None:
        await self._http.aclose()

    @contextlib.asynccontextmanager
    async def stream(self, method: str, path: str, **options: Any) -> AsyncIterator[httpx.Response]:
        """One try. A connection that fails or breaks raises UnavailableError."""
        options["params"] = {key: value for key, value in options.get("params", {}).items() if value is not None}
        try:
            async with self._http.stream(method, path, **options) as response:
                self._answered = True
                if (warning := response.headers.get(WARNING_HEADER)) and warning != self._warned_of:
                    log.warning("%s", unquote(warning))
                    self._warned_of = warning
                if not response.is_success:
                    await response.aread()
                    raise self._refusal(response)
                yield response
        except httpx.TransportError as error:
            refuse_if_untrusted(self.url, error, _HOW_TO_TRUST)
            cause = str(error) or type(error).__name__
            raise UnavailableError(f"Cannot reach Trainshed at {self.url} ({cause}). Is it up?") from error

    async def socket(self, path: str, params: Mapping[str, Any]) -> "ClientConnection":
        """A WebSocket. Only its opening is tried again."""
        from websockets.asyncio.client import ClientConnection, connect
        from websockets.exceptions import InvalidStatus, WebSocketException

        request = self._http.build_request("GET", path, params={key: each for key, each in params.items() if each})
        url, key = "ws" + str(request.url).removeprefix("http"), {"Authorization": request.headers["authorization"]}
        options: dict[str, Any] = {"proxy": self._http.trust_env or None} | ({"ssl": self._tls} if self._tls else {})

        async def attempt() -> ClientConnection:
            try:
                return await connect(url, additional_headers=key, open_timeout=60, compression=None, **options)
            except InvalidStatus as error:
                answer = error.response
                raise self._refusal(httpx.Response(answer.status_code, content=bytes(answer.body))) from None
            except (OSError, WebSocketException) as error:
                refuse_if_untrusted(self.url, error, _HOW_TO_TRUST)
                raise UnavailableError(f"Cannot reach Trainshed at {self.url} ({error}). Is it up?") from error

        return await self.retrying(attempt)

    async def retrying(self, attempt: Callable[[], Awaitable[T]]) -> T:
        failing_since = None
        while True:
            began = time.monotonic()
            try:
                return await attempt()
            except UnavailableError as error:
                if failing_since is None or time.monotonic() - began > self.patience:
                    failing_since = time.monotonic()
                await self.pause_or_raise(error, failing_since)

    async def pause_or_raise(self, error: UnavailableError, failing_since: float) -> None:
        if error.code == SEARCHING:
            if time.monotonic() >= self._quiet_until:
                log.warning("Waiting. %s", error)
                self._quiet_until = time.monotonic() + _PROGRESS_SECONDS
            await asyncio.sleep(1)
            return
        waited = time.monotonic() - failing_since
        if waited >= (self.patience if self._answered else min(self.patience, _FIRST_CONTACT_SECONDS)):
            raise error
        await asyncio.sleep(min(1, 0.05 + waited / 2))

    async def send(self, method: str, path: str, **options: Any) -> bytes:
        if method == "POST":  # an answer may be lost after the server has acted, so all tries share a key
            options["headers"] = once(None) | options.get("headers", {})

        async def attempt() -> bytes:
            async with self.stream(method, path, **options) as response:
                return b"".join([chunk async for chunk in response.aiter_bytes()])

        return await self.retrying(attempt)

    async def fetch(self, model: type[Model], method: str, path: str, **options: Any) -> Model:
        async def while_waiting(event: str, _: object) -> None:
            if event == "http11.receive_response_headers.started":
                model.model_rebuild()  # its first use takes about as long as a server does

        content = await self.send(method, path, extensions={"trace": while_waiting}, **options)
        try:
            return model.model_validate_json(content)
        except ValidationError as error:
            raise TrainshedError(f"{self.url} did not answer as Trainshed does. Check the address.") from error

    async def items(
        self,
        model: type[Model],
        path: str,
        params: Mapping[str, Any] | None = None,
        *,
        page_size: int = 200,
        cursor: str | None = None,
    ) -> AsyncIterator[Model]:
        while True:
            query = {**(params or {}), "cursor": cursor, "limit": page_size}
            page = await self.fetch(Page[model], "GET", path, params=query)  # type: ignore[valid-type]
            for item in page.items:
                yield item
            if not (cursor := page.next_cursor):
                return

    def _refusal(self, response: httpx.Response) -> TrainshedError:
        try:
            problem = Problem.model_validate_json(response.content)
        except ValidationError:
            kind = UnavailableError if response.status_code in (502, 503, 504) else TrainshedError
            return kind(f"{self.url} answered {response.status_code} {response.reason_phrase}. Check the address.")
        if problem.code == "rate_limited":  # it passes, so it is waited out like an outage
            return UnavailableError(problem.detail, code=problem.code)
        return TrainshedError.from_problem(problem)
