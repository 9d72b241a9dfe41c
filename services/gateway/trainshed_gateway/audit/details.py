"""What the log keeps of a request and its answer. Only keys that are listed here, so that no secret gets in. Pure."""

import contextlib
import json
from collections.abc import Mapping
from typing import Any

from pydantic_core import from_json

_OF_REQUEST = (
    *("name", "user", "admin", "disabled", "sso", "service_account", "read_only", "expires_in"),
    *("visibility", "members", "admins", "users", "everyone", "quota", "paused", "priority"),
    *("kind", "network", "ports", "host"),
)
_OF_CREATION = ("id", "model", "dataset", "version")


def details_of(request: Mapping[str, Any], status: int, answer: bytes) -> dict[str, Any]:
    """The answer may be cut short. A refused request may have anything in any key, so only its code is kept."""
    if status >= 400:
        return _picked(_beginning_of(answer), ("code",))
    made = _picked(_beginning_of(answer), _OF_CREATION) if status in (201, 202) else {}
    return _picked(request, _OF_REQUEST) | made


def _beginning_of(answer: bytes) -> Mapping[str, Any]:
    try:
        document = from_json(answer, allow_partial=True)
    except ValueError:
        return {}
    return document if isinstance(document, dict) else {}


def _picked(document: Mapping[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    picked = {}
    for key in (key for key in keys if document.get(key) is not None):
        # A value that could not be stored or shown, such as infinity or half a character, costs only itself.
        with contextlib.suppress(ValueError, RecursionError):
            picked[key] = from_json(json.dumps(document[key], allow_nan=False))
    return picked
