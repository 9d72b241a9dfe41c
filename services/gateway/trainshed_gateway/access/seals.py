"""Facts that a browser holds for a short time, and cannot change."""

from datetime import datetime
from typing import Any

import jwt
from pydantic import SecretStr


def seal(key: SecretStr, purpose: str, facts: dict[str, str], expiry: datetime) -> str:
    return jwt.encode(facts | {"aud": purpose, "exp": expiry}, key.get_secret_value(), algorithm="HS256")


def unseal(key: SecretStr, purpose: str, text: str) -> dict[str, Any] | None:
    """None if it has expired, is forged, or was sealed for another purpose."""
    try:
        return jwt.decode(
            text, key.get_secret_value(), algorithms=["HS256"], audience=purpose, options={"require": ["exp"]}
        )
    except jwt.InvalidTokenError:
        return None
