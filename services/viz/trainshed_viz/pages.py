"""A viewer's own pages, which the gateway passes on from its viewer origin."""

from urllib.parse import urljoin, urlsplit

import httpx
from fastapi import APIRouter, Request, Response

from trainshed_proto.errors import UnavailableError
from trainshed_proto.viewers import PAGES
from trainshed_shared.web.relay import METHODS, PAGE_REQUEST_HEADERS, Relay, onward
from trainshed_shared.web.service import InternalCaller
from trainshed_viz.context import Context

router = APIRouter(include_in_schema=False)

# A viewer reads what jobs wrote, so it is not trusted to set cookies, open itself to other origins, and the like.
_RESPONSE_HEADERS = (
    "accept-ranges",
    "content-disposition",
    "content-encoding",
    "content-length",
    "content-range",
    "content-security-policy",
    "content-type",
    "etag",
    "last-modified",
)


@router.api_route(f"{PAGES}/{{viewer_id}}/{{rest:path}}", methods=METHODS)
async def page(viewer_id: str, request: Request, viewers: Context, caller: InternalCaller) -> Response:
    viewer = await viewers.find(caller, viewer_id)
    http = viewer.use()
    try:
        answer = await http.send(onward(request, http, PAGE_REQUEST_HEADERS), stream=True)
    except httpx.TransportError:
        raise UnavailableError("The viewer does not answer.") from None
    headers = {name: value for name, value in answer.headers.items() if name in _RESPONSE_HEADERS}
    if "location" in answer.headers:
        headers["location"] = confined_location(answer.headers["location"], request.url.path, viewer.prefix)
    return Relay(answer, headers)


def confined_location(location: str, asked: str, prefix: str) -> str:
    """A redirect names the program's inner address, and must lead nowhere but to its own pages."""
    try:
        parts = urlsplit(urljoin(asked, location))
    except ValueError:
        return f"{prefix}/"
    climbs = ".." in parts.path.lower().replace("%2e", ".").replace("\\", "/").split("/")
    if climbs or not parts.path.startswith(f"{prefix}/"):
        return f"{prefix}/"
    return parts._replace(scheme="", netloc="").geturl()
