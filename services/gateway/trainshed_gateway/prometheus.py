"""`/metrics/{service}`, for a Prometheus that reaches only the gateway."""

from fastapi import APIRouter, Request, Response

from trainshed_gateway.context import Context
from trainshed_proto.errors import NotFoundError
from trainshed_shared.web.relaying import Relay, onward
from trainshed_shared.web.service import Scraper

router = APIRouter(include_in_schema=False)


@router.get("/metrics/{service}")
async def relay_metrics(service: str, request: Request, gateway: Context, _: Scraper) -> Response:
    if not (peer := gateway.services.get(service)):
        raise NotFoundError(f"Name one of {', '.join(gateway.services)}. The gateway's own are at /metrics.")
    outgoing = onward(request, peer.http, ["authorization"])
    outgoing.extensions["target"] = b"/metrics"
    return Relay(await peer.send(outgoing, stream=True))
