"""`client.mail_server`"""

from collections.abc import Sequence
from typing import Literal

from trainshed._api.part import Part
from trainshed._blocking import BlockingPart, blocking
from trainshed_proto.subscriptions import MailServer


class AsyncMailServers(Part):
    """The one through which subscriptions send e-mail. For administrators."""

    async def set(
        self,
        host: str,
        *,
        sender: str,
        port: int | None = None,
        security: Literal["starttls", "tls", "none"] = "starttls",
        username: str | None = None,
        password: str | None = None,
        domains: Sequence[str] | None = None,
    ) -> MailServer:
        """With `domains`, users can send to no other. None keeps those of the server before, and `[]` lifts them."""
        body = {"host": host, "sender": sender, "port": port, "security": security, "domains": domains}
        login = {"username": username, "password": password}
        return await self._transport.fetch(MailServer, "PUT", "/mail-server", json={**body, **login})

    async def get(self) -> MailServer:
        return await self._transport.fetch(MailServer, "GET", "/mail-server")

    async def delete(self) -> None:
        await self._transport.send("DELETE", "/mail-server")


class MailServers(BlockingPart):
    set = blocking(AsyncMailServers.set)
    get = blocking(AsyncMailServers.get)
    delete = blocking(AsyncMailServers.delete)
