"""Passes a request on to another server, and its answer back, streaming both ways."""

from collections.abc import AsyncIterator, Collection, Mapping

import httpx
from fastapi import Request
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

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


class Relay(StreamingResponse):
    def __init__(self, upstream: httpx.Response, headers: Mapping[str, str] | None = None) -> None:
        self._upstream = upstream
        if headers is None:
            headers = {name: value for name, value in upstream.headers.items() if name not in _HOP_HEADERS}
        super().__init__(self._body(), upstream.status_code, headers)

    async def _body(self) -> AsyncIterator[bytes]:
        async for chunk in self._upstream.aiter_raw():
            yield chunk

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if int(self._upstream.headers.get("content-length", _SHORT_BYTES)) < _SHORT_BYTES:
                await self._send_whole(send)
            else:
                await super().__call__(scope, receive, send)
        finally:
            await self._upstream.aclose()

    async def _send_whole(self, send: Send) -> None:
        """It needs no task that watches whether the client is still there."""
        body = b"".join([chunk async for chunk in self._body()])
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        await send({"type": "http.response.body", "body": body})
