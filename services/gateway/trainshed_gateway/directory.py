"""Which service answers a request, and under what policy. The gateway learns both from the services themselves."""

import asyncio
import logging
from collections.abc import Mapping
from typing import NamedTuple

import httpx
from pydantic import ValidationError
from starlette.types import Scope

from trainshed_proto.errors import TrainshedError, UnavailableError
from trainshed_shared.identity import Caller
from trainshed_shared.web.peer import Peer
from trainshed_shared.web.policies import TABLE_PATH, UNMARKED, Policy, RouteTable, declared_on

log = logging.getLogger(__name__)


class Destination(NamedTuple):
    service: Peer
    policy: Policy
    table_digest: str


class Directory:
    """The route table of each service.

    A table is kept while its service is down. A service that returns with other routes refuses the old table's digest.
    """

    def __init__(self, services: Mapping[str, Peer]) -> None:
        self._services = services
        self._tables: dict[Peer, RouteTable] = {}
        self._faults: dict[Peer, str] = {}
        self._fetches: dict[Peer, asyncio.Task[None]] = {}

    async def find(self, method: str, path: str) -> Destination | None:
        """None if no service has the path. It raises UnavailableError if one that has never answered might."""
        if not {".", ".."}.isdisjoint(path.split("/")):
            return None
        if found := self._known(method, path):
            return found
        fetches = {self.refresh(service) for service in self._services.values()}  # the route may be a new one
        while fetches:
            _, fetches = await asyncio.wait(fetches, return_when=asyncio.FIRST_COMPLETED)
            if found := self._known(method, path):  # so a service that hangs delays no other's requests
                return found
        for service, table in self._tables.items():
            if table.has_path(path):  # the service says which methods it has
                return Destination(service, UNMARKED, table.digest)
        if faults := [fault for service, fault in self._faults.items() if service not in self._tables]:
            raise UnavailableError(" ".join(faults))
        return None

    def refresh(self, service: Peer) -> asyncio.Task[None]:
        """Fetch its table in the background. Requests that ask meanwhile share the one fetch."""
        if service not in self._fetches or self._fetches[service].done():
            self._fetches[service] = asyncio.create_task(self._fetch(service))
        return self._fetches[service]

    def _known(self, method: str, path: str) -> Destination | None:
        for service, table in self._tables.items():
            if policy := table.policy_for(method, path):
                return Destination(service, policy, table.digest)
        return None

    async def _fetch(self, service: Peer) -> None:
        try:
            answer = await service.call(Caller("gateway"), "GET", TABLE_PATH)
            self._tables[service] = RouteTable.model_validate_json(answer)
        except UnavailableError as error:
            self._faults[service] = error.detail
        except (TrainshedError, httpx.HTTPStatusError, ValidationError) as error:
            self._faults[service] = f"The {service.name} service did not give its routes."
            log.warning("%s %s", self._faults[service], error)


def policy_of(scope: Scope) -> Policy:
    """The policy of the request's route: noted by the proxy for another service's, or declared on the gateway's own."""
    return scope.get("state", {}).get("policy") or declared_on(scope.get("endpoint"))
