"""One POST to a user's URL. Its name is resolved once, and the connection goes to an address that was checked."""

import asyncio
import socket
import ssl
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address

import httpx

from trainshed_gateway.subscriptions.addresses import Address, is_permitted, literal_address, port_of, refusal
from trainshed_gateway.subscriptions.kinds.kind import Answer, Post
from trainshed_gateway.subscriptions.outcomes import Outcome
from trainshed_proto.limits import KIB
from trainshed_proto.subscriptions import AllowedNetwork

Resolver = Callable[[str], Awaitable[Sequence[Address]]]

TRY_SECONDS = 15
_CONNECT_SECONDS = 5
_ANSWER_BYTES = 16 * KIB
_HEADERS = {"Content-Type": "application/json; charset=utf-8", "User-Agent": "Trainshed", "Accept-Encoding": "identity"}


async def resolve(host: str) -> list[Address]:
    # In a thread of its own: in a shared pool, slow names would hold up the others.
    thread = ThreadPoolExecutor(1)
    lookup = thread.submit(socket.getaddrinfo, host, None, type=socket.SOCK_STREAM)
    thread.shutdown(wait=False)
    return list(dict.fromkeys(ip_address(found[4][0]) for found in await asyncio.wrap_future(lookup)))


class Poster:
    def __init__(self, tls: ssl.SSLContext, resolver: Resolver = resolve, seconds: float = TRY_SECONDS) -> None:
        self._tls, self._resolve, self._seconds = tls, resolver, seconds

    async def post(self, url: httpx.URL, post: Post, allowed: Sequence[AllowedNetwork]) -> Answer | Outcome:
        """Send the POST. Returns the receiver's answer, or an outcome if there was none."""
        host = url.raw_host.decode()
        try:
            async with asyncio.timeout(self._seconds):
                addresses = [literal] if (literal := literal_address(host)) else await self._resolve(host)
                if not all(is_permitted(address, port_of(url), allowed) for address in addresses):
                    return Outcome(error=refusal(host), final=True)
                return await self._post_to_first(
                    addresses, url.copy_merge_params(post.query) if post.query else url, post
                )
        except TimeoutError:
            return Outcome(error=f"{host} did not answer in {self._seconds:g} seconds.")
        except (socket.gaierror, UnicodeError):
            return Outcome(error=f"The name {host} cannot be resolved.")
        except (httpx.HTTPError, OSError) as error:
            return Outcome(error=f"The connection to {host} failed: {str(error) or type(error).__name__}")

    async def _post_to_first(self, addresses: Sequence[Address], url: httpx.URL, post: Post) -> Answer:
        for address in addresses[:-1]:
            try:
                return await self._post_to(address, url, post)
            except (httpx.ConnectError, httpx.ConnectTimeout):
                continue  # nothing was sent
        return await self._post_to(addresses[-1], url, post)

    async def _post_to(self, address: Address, url: httpx.URL, post: Post) -> Answer:
        # No proxy, which would resolve the name again. No pool, which would share a connection between two names.
        timeout = httpx.Timeout(None, connect=_CONNECT_SECONDS)
        async with (
            httpx.AsyncClient(verify=self._tls, trust_env=False, follow_redirects=False, timeout=timeout) as http,
            http.stream(
                "POST",
                url.copy_with(host=str(address)),
                content=post.body,
                headers={**_HEADERS, **post.headers, "Host": url.netloc.decode()},
                extensions={"sni_hostname": url.raw_host.decode()},  # the certificate is checked against it, too
            ) as response,
        ):
            body = b""
            async for chunk in response.aiter_raw():
                if len(body := body + chunk) >= _ANSWER_BYTES:
                    break
            text = body[:_ANSWER_BYTES].decode(errors="replace")
            return Answer(response.status_code, text, response.headers.get("retry-after", ""))
