"""`client.retention`"""

from trainshed._api.part import Part
from trainshed._blocking import BlockingPart, blocking
from trainshed_proto.retention import RetentionReport, RetentionRules


class AsyncRetention(Part):
    """The rules are `jobs`, `checkpoints`, `caches`, `events`, `deliveries` and `audit`: `"90d"`, or `"forever"`."""

    async def get(self) -> RetentionRules:
        return await self._transport.fetch(RetentionRules, "GET", "/retention")

    async def set(self, /, **rules: str | None) -> RetentionRules:
        """The others stay as they are. All are applied once an hour."""
        return await self._transport.fetch(RetentionRules, "PATCH", "/retention", json=rules)

    async def preview(self, /, **rules: str | None) -> RetentionReport:
        """What the rules would remove now, with these changes. Nothing is stored or removed."""
        return await self._transport.fetch(RetentionReport, "POST", "/retention/preview", json=rules)

    async def apply(self) -> RetentionReport:
        """Apply the rules now."""
        return await self._transport.fetch(RetentionReport, "POST", "/retention/apply", timeout=None)


class Retention(BlockingPart):
    get = blocking(AsyncRetention.get)
    set = blocking(AsyncRetention.set)
    preview = blocking(AsyncRetention.preview)
    apply = blocking(AsyncRetention.apply)
