"""Lets a repeated request get the secret that it got the first time, though only the secret's hash is stored."""

import json
import secrets
from datetime import datetime

from trainshed_shared.vault import Vault


class RepeatableSecret:
    """Derives a token from a request. A row belongs to an earlier try if the token for its time has its hash."""

    def __init__(self, vault: Vault, idempotency_key: str | None, *request: str) -> None:
        """`request` says who asks, and for what. Without an idempotency key, it counts as a new request."""
        self._vault, self._request = vault, [idempotency_key or secrets.token_hex(24), *request]

    def at(self, time: datetime) -> str:
        """The row's time goes into it, so that repeating a request never brings a revoked token back."""
        return self._vault.fingerprint(json.dumps(["repeatable secret", *self._request, time.timestamp()]))[:48]
