"""Who may use a storage or a git host's token."""

from typing import Any


def shared_with(definition: dict[str, Any], users: list[str] | None, everyone: bool | None) -> dict[str, Any]:
    """Whoever names the users means those alone, so that ends `everyone`, unless it is given too."""
    named = {} if users is None else {"users": users, "everyone": False}
    return definition | named | ({} if everyone is None else {"everyone": everyone})
