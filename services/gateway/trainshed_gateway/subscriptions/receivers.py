"""Whether a subscription's receiver makes sense for its kind. Pure: names are resolved only when sending."""

from collections.abc import Sequence

import httpx

from trainshed_gateway.subscriptions.addresses import is_permitted, literal_address, port_of, refusal
from trainshed_gateway.subscriptions.kinds import HTTP_KINDS, webhook
from trainshed_gateway.subscriptions.kinds.kind import Secrets
from trainshed_proto.errors import BadInputError
from trainshed_proto.subscriptions import AllowedNetwork, MailServer


def check_http_receiver(kind: str, secrets: Secrets, to: Sequence[str], allowed: Sequence[AllowedNetwork]) -> None:
    if to:
        raise BadInputError.at("to", f"Only `email` takes addresses. Give `{kind}` a `url`.")
    url = _parsed(secrets.url)
    if (address := literal_address(url.host)) and not is_permitted(address, port_of(url), allowed):
        raise BadInputError.at("url", refusal(url.host), code="private_address")
    if secrets.secret and not HTTP_KINDS[kind].signs:
        raise BadInputError.at("secret", f"`{kind}` takes no secret: its URL is one. Remove it.")
    if kind == "webhook" and not webhook.is_secret(secrets.secret or ""):
        raise BadInputError.at("secret", "Give `whsec_` and 24 to 64 bytes in Base64, or leave it out to be given one.")


def check_mail_receiver(secrets: Secrets, to: Sequence[str], server: MailServer | None) -> None:
    if secrets.url or secrets.secret:
        raise BadInputError.at("url" if secrets.url else "secret", "`email` takes only `to`. Remove this.")
    if not to:
        raise BadInputError.at("to", "Give the addresses to send to.")
    if fault := why_unmailable(to, server):
        raise BadInputError.at("to" if server else "kind", fault)


def why_unmailable(to: Sequence[str], server: MailServer | None) -> str | None:
    if server is None:
        return "There is no mail server. An administrator names one with `trainshed mail-server set`."
    domains = [domain.lower() for domain in server.domains]
    if domains and (outside := [address for address in to if address.partition("@")[2].lower() not in domains]):
        return f"Mail may not go to {outside[0]}, but only to {', '.join(domains)}."
    return None


def origin_of(url: str) -> str:
    parsed = _parsed(url)
    return f"{parsed.scheme}://{parsed.netloc.decode()}"


def _parsed(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text)
        has_host = url.host and url.raw_host  # the latter raises if an IPv6 address's zone is not ASCII
        if url.scheme in ("http", "https") and has_host and (url.port is None or 0 < url.port < 65_536):
            return url
    except (httpx.InvalidURL, ValueError):
        pass
    # The URL is not quoted, since it is a secret.
    raise BadInputError.at("url", "Give the receiver's whole URL, starting with https:// or http://.")
