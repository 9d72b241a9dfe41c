"""A browser session's secret has two halves: a cookie, and a token that the page keeps and adds to each request.

Cookies ignore ports, so a browser also sends this one to viewers, and to any server that a job opens on the gateway's
host. A page's storage does not ignore them. So the cookie alone must open nothing, not even for reading.
"""

from datetime import datetime

from fastapi import Response
from starlette.requests import HTTPConnection

from trainshed_proto.logins import CSRF_HEADER, CSRF_PARAMETER
from trainshed_shared.web.service import API

_PREFIX = "trainshed_session"


def whole_secret(cookie: str, csrf_token: str) -> str:
    return f"{cookie}.{csrf_token}"


def csrf_token_of(request: HTTPConnection) -> str:
    """The token from the header, or from a GET's query, since streams, sockets and downloads cannot add a header."""
    in_query = request.query_params.get(CSRF_PARAMETER, "") if request.scope.get("method", "GET") == "GET" else ""
    return request.headers.get(CSRF_HEADER) or in_query


def session_secrets(request: HTTPConnection) -> list[str]:
    """One for each cookie that may be ours: another server on the host can set one of the same name."""
    pairs = [part.strip().partition("=") for line in request.headers.getlist("cookie") for part in line.split(";")]
    return [whole_secret(value, csrf_token_of(request)) for name, _, value in pairs if name.startswith(_PREFIX)][:50]


def set_cookie(request: HTTPConnection, response: Response, value: str, expiry: datetime, *, secure: bool) -> None:
    response.set_cookie(
        _name(request), value, expires=expiry, path=API, secure=secure, httponly=True, samesite="strict"
    )


def clear_cookie(request: HTTPConnection, response: Response) -> None:
    response.delete_cookie(_name(request), path=API, httponly=True, samesite="strict")


def _name(request: HTTPConnection) -> str:
    """With the port, so that two stacks on one host do not log each other out."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"{_PREFIX}_{port}" if port.isascii() and port.isdecimal() else _PREFIX
