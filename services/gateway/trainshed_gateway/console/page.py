"""Serves the console: its files under `/assets`, and its one page at every address that no route has."""

import re
import secrets
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import HTMLResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles
from starlette.types import Receive, Scope, Send

BUILT = Path(__file__).parent / "built"

_NONCE = '<meta name="style-nonce" content="{}"'
_NOT_BUILT = (
    "This installation of Trainshed has no web console. The API works, and its reference is at /docs.\n\n"
    "To see why the console was not built, install again with TRAINSHED_CONSOLE=require set.\n"
    "In a checkout, run `make console`.\n"
)
NO_SNIFFING = {"X-Content-Type-Options": "nosniff"}


def serve_console(app: FastAPI, built: Path = BUILT) -> None:
    app.mount("/assets", GZipMiddleware(_Assets(directory=built / "assets", check_dir=False), compresslevel=5))
    not_found = app.router.default

    async def page_or_not_found(scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope) if scope["type"] == "http" else None
        answer = _page(request, built) if request and _wants_the_page(request) else not_found
        await answer(scope, receive, send)

    app.router.default = page_or_not_found


class _Assets(StaticFiles):
    async def check_config(self) -> None:
        """The folder may be missing, or be built later."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        # A file's name holds the hash of its contents.
        response.headers.update(NO_SNIFFING | {"Cache-Control": "public, max-age=31536000, immutable"})
        return response


def _wants_the_page(request: Request) -> bool:
    is_a_browser = "text/html" in request.headers.get("accept", "")
    return request.method in ("GET", "HEAD") and (is_a_browser or request.scope["path"] == "/")


def _page(request: Request, built: Path) -> Response:
    try:
        page = (built / "index.html").read_text(encoding="utf-8")
    except FileNotFoundError:
        return PlainTextResponse(_NOT_BUILT, 404)
    nonce = secrets.token_urlsafe(18)
    headers = page_headers(request.headers.get("host", ""), nonce)
    return HTMLResponse(page.replace(_NONCE.format(""), _NONCE.format(nonce)), headers=headers)


def page_headers(host: str, nonce: str) -> dict[str, str]:
    """The headers that confine the console in the browser."""
    # Older browsers do not take `'self'` to cover WebSockets. No odd host may get into the header.
    sockets = f" ws://{host} wss://{host}" if re.fullmatch(r"[A-Za-z0-9.-]+(:[0-9]+)?", host) else ""
    directives = [
        "default-src 'none'",
        "script-src 'self'",
        f"style-src 'self' 'nonce-{nonce}'",
        "img-src 'self'",
        f"connect-src 'self'{sockets}",
        "base-uri 'none'",
        "form-action 'none'",
        "frame-ancestors 'none'",
    ]
    return NO_SNIFFING | {
        "Content-Security-Policy": "; ".join(directives),
        "Cross-Origin-Opener-Policy": "same-origin",
        "Referrer-Policy": "same-origin",
        "Cache-Control": "no-store",
    }
