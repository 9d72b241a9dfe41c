"""Facts in a signed token (a JWT), which whoever holds it for a short time cannot change."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import OctKey
from pydantic import SecretStr

_ALGORITHM = "HS256"


def seal(key: SecretStr, purpose: str, facts: Mapping[str, object], expiry: datetime) -> str:
    claims = {**facts, "aud": purpose, "exp": expiry}
    return jwt.encode({"alg": _ALGORITHM}, claims, OctKey.import_key(key.get_secret_value()))


def unseal(key: SecretStr, purpose: str, text: str) -> dict[str, Any] | None:
    """None if it has expired, is forged, or was sealed for another purpose."""
    try:
        claims = jwt.decode(text, OctKey.import_key(key.get_secret_value()), [_ALGORITHM]).claims
        jwt.JWTClaimsRegistry(aud={"essential": True, "value": purpose}, exp={"essential": True}).validate(claims)
    except (JoseError, TypeError, ValueError):  # the library raises the last two for a malformed header
        return None
    return claims
