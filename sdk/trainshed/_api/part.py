from collections.abc import Mapping, Sequence

from trainshed._transport import Transport
from trainshed_proto.errors import BadInputError

Audience = str | Mapping[str, Sequence[str]]
"""A visibility: `everyone`, `private`, `{"users": [NAME]}`, or for a job `queue`."""


class Part:
    """One part of the API, such as `client.jobs`."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport


def check_deletion(reference: str, all_versions: bool) -> None:
    """Require a version or `all_versions`.

    Elsewhere a bare name means the latest, which is too easy a way to lose it.
    """
    name, at, version = reference.partition("@")
    if at if all_versions else not version:
        raise BadInputError(f"Say what to delete: `{name}@VERSION`, or `{name}` with --all (`all_versions=True`).")
