"""What Prometheus learns from the gateway: its own gauges, and the other services' at `/metrics/{service}`."""

from fastapi import APIRouter, Request, Response
from prometheus_client.core import Metric
from sqlalchemy import func, select

from trainshed_gateway.context import Context
from trainshed_gateway.tables import DeliveryRow
from trainshed_proto.errors import NotFoundError
from trainshed_shared.database import Database
from trainshed_shared.telemetry.prometheus import gauge
from trainshed_shared.web.relay import Relay, onward
from trainshed_shared.web.service import Scraper

router = APIRouter(include_in_schema=False)


@router.get("/metrics/{service}")
async def relay_metrics(service: str, request: Request, gateway: Context, _: Scraper) -> Response:
    if not (peer := gateway.services.get(service)):
        raise NotFoundError(f"Name one of {', '.join(gateway.services)}. The gateway's own are at /metrics.")
    outgoing = onward(request, peer.http, ["authorization"])
    outgoing.extensions["target"] = b"/metrics"
    return Relay(await peer.send(outgoing, stream=True))


async def read_gauges(database: Database) -> list[Metric]:
    async with database.transaction() as session:
        count = await session.scalar(select(func.count()).where(DeliveryRow.next_try_at.is_not(None)))
    return [gauge("pending_deliveries", "Messages that subscriptions have yet to get.", [], [[count]])]
