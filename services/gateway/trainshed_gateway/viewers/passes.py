"""What lets a browser into one viewer: the ticket in a link, and the cookie that it is exchanged for.

Both name an API key or a session, not a user, so revoking the key or logging out shuts its browsers out.
"""

from datetime import datetime, timedelta
from enum import Enum

from pydantic import SecretStr

from trainshed_proto.errors import UnauthorizedError
from trainshed_shared.database import now
from trainshed_shared.seals import seal, unseal


class Pass(Enum):
    LINK = timedelta(minutes=5)
    COOKIE = timedelta(hours=24)


class Passes:
    def __init__(self, key: SecretStr) -> None:
        self._key = key

    def issue(self, kind: Pass, viewer_id: str, key_id: str) -> tuple[str, datetime]:
        """The pass, and when it expires."""
        expiry = now() + kind.value
        return seal(self._key, _purpose(kind, viewer_id), {"sub": key_id}, expiry), expiry

    def key_id_in(self, text: str, kind: Pass, viewer_id: str) -> str:
        if (facts := unseal(self._key, _purpose(kind, viewer_id), text)) is None:
            raise refusal()
        return str(facts["sub"])


def refusal() -> UnauthorizedError:
    return UnauthorizedError("This link has expired, or is not for this browser. Get one with `trainshed viz open`.")


def _purpose(kind: Pass, viewer_id: str) -> str:
    return f"viewer-{kind.name.lower()}:{viewer_id}"
