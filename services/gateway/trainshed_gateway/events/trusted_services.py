"""Makes the stream from which trusted services read, in their own NATS account. They may not make it themselves."""

from trainshed_gateway.context import GatewaySettings
from trainshed_shared.bus import Bus
from trainshed_shared.loops import with_retries


async def make_readers_stream(settings: GatewaySettings) -> None:
    if settings.reader_admin_nats_url:
        bus = Bus(settings.reader_admin_nats_url, settings.tls_ca)
        await bus.connect()
        await with_retries(bus.ensure_stream)
        await bus.client.close()
