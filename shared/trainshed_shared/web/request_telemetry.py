"""Gives each request a span, counts it, and logs it if it changes something or fails."""

import logging
import time
from http import HTTPMethod

from opentelemetry.trace import SpanKind, StatusCode
from prometheus_client import Counter, Histogram
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from trainshed_shared.telemetry.traces import HEADER, span

log = logging.getLogger("trainshed.requests")

_PROBES = ("/healthz", "/readyz", "/metrics")
_REQUESTS = Counter("trainshed_http_requests", "Requests that were answered.", ["method", "route", "status"])
_SECONDS = Histogram(
    "trainshed_http_response_seconds",
    "The time until a response began, so that a stream does not count as slow.",
    ["method", "route"],
    buckets=(0.005, 0.025, 0.1, 0.5, 2.5, 10),
)


class Observed:
    """It wraps all other middleware. Queries, headers and bodies may hold secrets, and are never recorded."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"].startswith(_PROBES):
            return await self._app(scope, receive, send)
        # Labels take few values, whatever a stranger sends.
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "OTHER"
        began = time.perf_counter()

        async def observe_and_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                route, status = getattr(scope.get("route"), "path", "other"), int(message["status"])
                _record(method, route, scope["path"], status, time.perf_counter() - began)
                current.update_name(f"{method} {route}")
                current.set_attributes({"http.route": route, "http.response.status_code": status})
                if status >= 500:
                    current.set_status(StatusCode.ERROR)
            await send(message)

        attributes = {"http.request.method": method, "url.path": scope["path"]}
        with span(method, Headers(scope=scope).get(HEADER), SpanKind.SERVER, attributes) as current:
            try:
                return await self._app(scope, receive, observe_and_send)
            except Exception:  # it has been answered. uvicorn would log it too late to know its trace
                return log.exception("%s %s failed.", method, scope["path"])


def _record(method: str, route: str, path: str, status: int, seconds: float) -> None:
    _REQUESTS.labels(method, route, status).inc()
    _SECONDS.labels(method, route).observe(seconds)
    if status >= 500 or (method not in ("GET", "HEAD", "OPTIONS") and not path.startswith("/internal/")):
        fields = {"method": method, "path": path, "status": status, "seconds": round(seconds, 4)}
        log.info("%s %s: %s", method, path, status, extra={"fields": fields})
