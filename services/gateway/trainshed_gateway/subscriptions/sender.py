"""One try at one delivery, whatever the subscription's kind."""

import functools
import ssl
import time
from dataclasses import replace
from urllib.parse import quote

import httpx

from trainshed_gateway.context import Gateway
from trainshed_gateway.subscriptions.administration import allowed_networks, mail_server
from trainshed_gateway.subscriptions.kinds import HTTP_KINDS
from trainshed_gateway.subscriptions.kinds.kind import Answer, Notice, Secrets
from trainshed_gateway.subscriptions.kinds.mail import compose_mail
from trainshed_gateway.subscriptions.mailer import send_mail
from trainshed_gateway.subscriptions.messages import in_words, one_line
from trainshed_gateway.subscriptions.outcomes import Outcome
from trainshed_gateway.subscriptions.poster import Poster
from trainshed_gateway.subscriptions.receivers import why_unmailable
from trainshed_gateway.tables import SubscriptionRow
from trainshed_proto.events import Event
from trainshed_proto.masks import SECRET_MASK
from trainshed_proto.subscriptions import DeliveryTry
from trainshed_shared.database import now
from trainshed_shared.telemetry.traces import HEADER, span

_ERROR_CHARACTERS = 400
_SHORTEST_SECRET = 8


async def send(gateway: Gateway, subscription: SubscriptionRow, event: Event) -> tuple[Outcome, DeliveryTry]:
    notice, began = Notice(event, in_words(event, gateway.settings.public_url), now()), time.monotonic()
    with span(f"deliver {event.name}", getattr(event, HEADER, None), attributes={"subscription": subscription.id}):
        outcome = await (_post if subscription.kind in HTTP_KINDS else _mail)(gateway, subscription, notice)
    outcome = replace(outcome, error=outcome.error and one_line(outcome.error)[:_ERROR_CHARACTERS])
    seconds = round(time.monotonic() - began, 3)
    return outcome, DeliveryTry(time=notice.time, seconds=seconds, status=outcome.status, error=outcome.error)


def without_secrets(text: str, url: httpx.URL) -> str:
    """A receiver's error page may quote the URL, and the delivery log is not sealed."""
    parts = {*url.path.split("/"), *(value for _, value in url.params.multi_items()), url.password}
    for part in sorted((part for part in parts if len(part) >= _SHORTEST_SECRET), key=len, reverse=True):
        text = text.replace(part, SECRET_MASK).replace(quote(part, safe=""), SECRET_MASK)
    return text


async def _post(gateway: Gateway, subscription: SubscriptionRow, notice: Notice) -> Outcome:
    async with gateway.database.transaction() as session:
        allowed = await allowed_networks(session)
    kind, secrets = HTTP_KINDS[subscription.kind], Secrets(**gateway.vault.open(subscription.secrets))
    url = httpx.URL(secrets.url)
    answer = await Poster(_authorities()).post(url, kind.compose(notice, secrets), allowed)
    outcome = kind.judge(answer) if isinstance(answer, Answer) else answer
    return replace(outcome, error=outcome.error and without_secrets(outcome.error, url))


async def _mail(gateway: Gateway, subscription: SubscriptionRow, notice: Notice) -> Outcome:
    async with gateway.database.transaction() as session:
        server = await mail_server(session, gateway.vault)
    if (fault := why_unmailable(subscription.to, server)) or server is None:
        return Outcome(error=fault, final=server is not None)
    mail = compose_mail(notice, server.sender, subscription.to, subscription.id)
    return await send_mail(server, _authorities(), mail, subscription.to)


@functools.cache
def _authorities() -> ssl.SSLContext:
    """A TLS context that trusts the usual authorities and this machine's, and presents no client certificate."""
    context = httpx.create_ssl_context(trust_env=False)
    context.load_default_certs()
    return context
