"""The other replicas of this service. A viewer lives in one of them, and the rest pass its requests on to that one."""

import asyncio
import logging
import re
import socket
from collections.abc import Container
from functools import partial

import httpx
from fastapi import Request, Response
from pydantic import TypeAdapter
from starlette.types import ASGIApp, Receive, Scope, Send

from trainshed_proto.errors import TrainshedError, UnavailableError
from trainshed_proto.viewers import PAGES, Viewer
from trainshed_shared.identity import Caller, Signer
from trainshed_shared.web.peer import Peer
from trainshed_shared.web.relay import PAGE_REQUEST_HEADERS, Relay, onward
from trainshed_shared.web.service import API
from trainshed_viz.settings import VizSettings

log = logging.getLogger(__name__)

OWN_VIEWERS = "/internal/viewers"

_OF_ONE_VIEWER = re.compile(rf"(?:{API}/viewers|{PAGES})/([^/]+)")
_VIEWERS = TypeAdapter(list[Viewer])
_ANSWER_SECONDS = 3


class Replicas:
    def __init__(self, settings: VizSettings, signer: Signer) -> None:
        self._urls = [httpx.URL(url) for url in settings.viz_replicas]
        self._trust, self._signer = settings.tls_ca, signer
        self._peers: dict[httpx.URL, Peer] = {}
        self._holders: dict[str, Peer] = {}

    async def viewers(self) -> list[Viewer]:
        """The viewers of every replica that answers, which may include this one.

        A dead replica's viewers died with it.
        """
        peers = [peer for found in await asyncio.gather(*map(self._at, self._urls)) for peer in found]
        held = list(zip(peers, await asyncio.gather(*map(_viewers_of, peers)), strict=True))
        self._holders = {viewer.id: peer for peer, viewers in held for viewer in viewers}
        return [viewer for _, viewers in held for viewer in viewers]

    async def relay(self, request: Request, viewer_id: str) -> Response | None:
        """The answer of the replica that holds the viewer, if there is one."""
        if viewer_id not in self._holders:
            await self.viewers()
        if not (holder := self._holders.get(viewer_id)):
            return None
        try:
            outgoing = onward(request, holder.http, ("authorization", *PAGE_REQUEST_HEADERS))
            return Relay(await holder.send(outgoing, stream=True))
        except UnavailableError:
            self._holders.pop(viewer_id, None)
            return None

    async def _at(self, url: httpx.URL) -> list[Peer]:
        """A peer for each address of the URL's host, since that is how Compose and Kubernetes list replicas."""
        try:
            found = await asyncio.get_running_loop().getaddrinfo(url.host, None, type=socket.SOCK_STREAM)
        except OSError:
            return []
        return [self._peer(url.copy_with(host=address), url.host) for address in {each[4][0] for each in found}]

    def _peer(self, url: httpx.URL, name: str) -> Peer:
        if url not in self._peers:
            self._peers[url] = Peer("viz", str(url), self._signer, self._trust)
            self._peers[url].http.event_hooks["request"].append(partial(_expect_certificate_for, name))
        return self._peers[url]


class ToTheHolder:
    """Middleware that relays a request to the replica that holds its viewer. That replica checks the caller."""

    def __init__(self, app: ASGIApp, replicas: Replicas, own: Container[str]) -> None:
        self._app, self._replicas, self._own = app, replicas, own

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = None
        if scope["type"] == "http" and (found := _OF_ONE_VIEWER.match(scope["path"])) and found[1] not in self._own:
            answer = await self._replicas.relay(Request(scope, receive), found[1])
        await (answer or self._app)(scope, receive, send)


async def _viewers_of(peer: Peer) -> list[Viewer]:
    try:
        answer = await asyncio.wait_for(peer.call(Caller("viz"), "GET", OWN_VIEWERS), _ANSWER_SECONDS)
    except (TrainshedError, TimeoutError) as error:
        log.warning("The replica at %s is left out: %r", peer.http.base_url, error)
        return []
    return _VIEWERS.validate_json(answer)


async def _expect_certificate_for(name: str, request: httpx.Request) -> None:
    request.extensions["sni_hostname"] = name
