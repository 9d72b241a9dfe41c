"""`uvicorn --factory trainshed_gateway.app:create_app`"""

import contextlib
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path

from fastapi import FastAPI

from trainshed_gateway import authority, documentation, joining, proxy, scraping
from trainshed_gateway.access import installing as access
from trainshed_gateway.access.users import ensure_administrator
from trainshed_gateway.bodies import BodyLimits
from trainshed_gateway.console.serving import serve_console
from trainshed_gateway.context import Gateway, GatewaySettings
from trainshed_gateway.events import routes as events
from trainshed_gateway.events.intake import take_in_events
from trainshed_gateway.events.news import News
from trainshed_gateway.events.readers import make_readers_stream
from trainshed_gateway.gauges import read_gauges
from trainshed_gateway.retention import routes as retention
from trainshed_gateway.retention.expiring import expire_regularly
from trainshed_gateway.shells import routes as shells
from trainshed_gateway.subscriptions import administration, delivery_routes
from trainshed_gateway.subscriptions import routes as subscriptions
from trainshed_gateway.subscriptions.courier import Courier
from trainshed_gateway.viewers import links
from trainshed_gateway.viewers.origin import create_origin
from trainshed_gateway.viewers.passes import Passes
from trainshed_shared.bus import Bus
from trainshed_shared.database import Database
from trainshed_shared.identity import Signer
from trainshed_shared.loops import background
from trainshed_shared.vault import Vault
from trainshed_shared.web.listening import listening
from trainshed_shared.web.peer import Peer
from trainshed_shared.web.relaying import METHODS
from trainshed_shared.web.service import API, create_service

MIGRATIONS = Path(__file__).parent / "migrations"


def create_app() -> FastAPI:
    settings = GatewaySettings()
    database, signer = Database(settings.database_url, "gateway"), Signer(settings.signing_key)
    urls = {
        "scheduler": settings.scheduler_url,
        "registry": settings.registry_url,
        "metrics": settings.metrics_url,
        "viz": settings.viz_url,
    }
    services = {name: Peer(name, url, signer, settings.tls_ca) for name, url in urls.items()}
    bus = Bus(settings.nats_url, settings.tls_ca)
    gateway = Gateway(
        database, signer, services, bus, Passes(settings.signing_key), settings, Vault(settings), News(database)
    )

    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        await database.migrate(MIGRATIONS)
        async with database.transaction() as session:
            await ensure_administrator(session, settings.admin_token)
        viewers = listening(create_origin(gateway), settings, settings.listen_host, settings.viewer_port)
        async with (
            viewers,
            background(
                bus.connect(),
                make_readers_stream(settings),
                take_in_events(gateway),
                gateway.news.spread(),
                Courier(gateway).run(),
                expire_regularly(gateway),
                database.listen(),
            ),
        ):
            yield

    app = create_service(
        "gateway",
        signer=signer,
        lifespan=lifespan,
        checks=[database.check, *(service.check for service in services.values())],
        gauges=[partial(read_gauges, database)],
        routers=[
            *access.ROUTERS,
            links.router,
            shells.router,
            joining.router,
            authority.router,
            events.router,
            subscriptions.router,
            delivery_routes.router,
            administration.router,
            retention.router,
            documentation.router,
            scraping.router,
        ],
    )
    app.state.gateway = gateway
    app.add_api_route(f"{API}/{{rest:path}}", proxy.forward, methods=METHODS, include_in_schema=False)
    documentation.serve_assets(app)
    serve_console(app)
    app.add_middleware(BodyLimits)
    access.guard(app, gateway)
    return app
