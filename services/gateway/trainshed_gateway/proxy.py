"""Passes a request to the service that owns its path, streaming both ways."""

import re

from fastapi import Request, Response
from starlette.exceptions import HTTPException

from trainshed_gateway.access.authentication import KnownCaller
from trainshed_gateway.access.named_users import check_named_users
from trainshed_gateway.context import Context
from trainshed_shared.web.relaying import onward, relayed
from trainshed_shared.web.service import API

# The first match wins.
_OWNERS = {
    "runs|jobs/[^/]+/(?:logs|resources)|models/[^/]+/versions/[^/]+/metrics": "metrics",
    "jobs|sweeps|projects|queues|flavors|frameworks|usage|nodes|clusters|join-tokens": "scheduler",
    "models/[^/]+/versions/[^/]+/lineage": "scheduler",
    "uploads|datasets|models|environments|storages|git-hosts|mappings": "registry",
    "viewers": "viz",
}
_REQUEST_HEADERS = ("accept", "content-length", "content-type", "idempotency-key", "if-range", "last-event-id", "range")


def owner_of(path: str) -> str | None:
    if not {".", ".."}.isdisjoint(path.split("/")):
        return None
    return next((name for paths, name in _OWNERS.items() if re.match(f"{API}/(?:{paths})(?:/|$)", path)), None)


async def forward(request: Request, gateway: Context, caller: KnownCaller) -> Response:
    owner = owner_of(request.scope["path"])
    if owner is None:
        raise HTTPException(404)
    await check_named_users(request, gateway.database)
    service = gateway.services[owner]
    outgoing = onward(request, service.http, _REQUEST_HEADERS)
    outgoing.headers.update(service.credentials(caller, API))
    return await relayed(await service.send(outgoing, stream=True))
