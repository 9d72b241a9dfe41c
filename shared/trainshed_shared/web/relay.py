"""Passes a request on to another server, and its answer back, streaming both ways."""

from collections.abc import AsyncIterator, Collection, Mapping

import httpx
from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from trainshed_proto.bodies import large_blocks
from trainshed_proto.errors import UnavailableError

METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"]
# All that a viewer learns of a browser. Cookies ignore ports, so they may be those of any server on the host.
PAGE_REQUEST_HEADERS = (
    *("accept", "accept-encoding", "accept-language", "content-length", "content-type"),
    *("if-modified-since", "if-none-match", "if-range", "range", "x-timezone-offset"),
)

_HOP_HEADERS = ("connection", "date", "keep-alive", "server", "transfer-encoding")
# No limit on reading: a log may be silent for hours, and a large archive is checked before the answer.
_TIMEOUT = httpx.Timeout(None, connect=5)
_SHORT_BYTES = 64 * 1024


def onward(request: Request, http: httpx.AsyncClient, header_names: Collection[str]) -> httpx.Request:
    """The same request, with only the named headers."""
    target = request.scope["raw_path"] + (b"?" + query if (query := request.scope["query_string"]) else b"")
    has_body = "content-length" in request.headers or "transfer-encoding" in request.headers
    return httpx.Request(  # not `build_request`, which would add the client's own headers and cookies
        request.method,
        http.base_url,
        headers=[(name, value) for name, value in request.headers.raw if name.decode() in header_names],
        content=request.stream() if has_body else None,
        extensions={"target": target, "timeout": _TIMEOUT.as_dict()},  # the target as it came, not decoded twice
    )


async def relayed(upstream: httpx.Response) -> Response:
    """The response that passes on one of our own services' answers. A short one is read whole, which is cheaper."""
    if int(upstream.headers.get("content-length", _SHORT_BYTES)) >= _SHORT_BYTES:
        return Relay(upstream)
    try:
        body = b"".join([chunk async for chunk in upstream.aiter_raw()])
    except httpx.TransportError as error:
        raise UnavailableError("The service's answer broke off.") from error
    finally:
        await upstream.aclose()
    return Response(body, upstream.status_code, _headers_of(upstream))


def _headers_of(upstream: httpx.Response) -> dict[str, str]:
    return {name: value for name, value in upstream.headers.items() if name not in _HOP_HEADERS}


class Relay(StreamingResponse):
    def __init__(self, upstream: httpx.Response, headers: Mapping[str, str] | None = None) -> None:
        self._upstream = upstream
        super().__init__(self._body(), upstream.status_code, _headers_of(upstream) if headers is None else headers)

    async def _body(self) -> AsyncIterator[bytes]:
        async for block in large_blocks(self._upstream):
            yield block

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            await self._upstream.aclose()
