"""The API refuses requests that a page of another origin makes, such as a viewer's, unless that origin is listed."""

from collections.abc import Collection

from fastapi import FastAPI
from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from trainshed_proto.errors import ForbiddenError
from trainshed_shared.web.relay import METHODS
from trainshed_shared.web.service import problem_response

_SHOWN_HEADERS = ("Accept-Ranges", "Content-Disposition", "Content-Range", "ETag", "Retry-After")


def guard_origins(app: FastAPI, *, own: Collection[str], others: Collection[str]) -> None:
    if others:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=list(others),
            allow_methods=METHODS,
            allow_headers=["*"],
            allow_credentials=True,
            expose_headers=_SHOWN_HEADERS,
        )
    app.add_middleware(OriginCheck, allowed={*own, *others})


def is_own_origin(origin: str, headers: Headers) -> bool:
    """Whether the origin is this server's. The scheme is ignored, since a proxy may have taken TLS off."""
    return origin.partition("://")[2].lower() == headers.get("host", "\0").lower()


class OriginCheck:
    def __init__(self, app: ASGIApp, allowed: Collection[str]) -> None:
        self._app, self._allowed = app, allowed

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope) if scope["type"] != "lifespan" else Headers()
        origin = headers.get("origin")
        if origin is None or origin in self._allowed or is_own_origin(origin, headers):
            return await self._app(scope, receive, send)
        if scope["type"] == "websocket":
            return await send({"type": "websocket.close"})
        refusal = ForbiddenError(
            "The API answers pages of another origin only if TRAINSHED_CORS_ORIGINS lists it.", code="foreign_origin"
        )
        return await problem_response(refusal.to_problem())(scope, receive, send)
