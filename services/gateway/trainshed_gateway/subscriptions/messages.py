"""An event as a message for people, in plain text. Pure."""

import re
from urllib.parse import quote

from trainshed_proto.event_types import entity_of
from trainshed_proto.events import JOB_ENTITIES, Event
from trainshed_proto.fields import as_message

# Colours, control characters, and the marks that turn the direction of text around.
_UNPRINTABLE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_FACTS = {
    "owner": "Owner",
    "project": "Project",
    "queue": "Queue",
    "nodes": "Nodes",
    "cluster": "Cluster",
    "cordoned": "Cordoned",
    "changed": "Changed",
    "user": "By",
}
_ITEMS_SHOWN = 8


def one_line(text: str) -> str:
    """The text as one printable line that can be stored, even if it quotes a receiver's answer that is not UTF-8."""
    return as_message(" ".join(_UNPRINTABLE.sub("", text).split()))


def in_words(event: Event, public_url: str | None) -> str:
    """What may be long comes last, so that a size limit cuts nothing else."""
    facts = [f"{label}: {value}" for key, label in _FACTS.items() if (value := _spelt(event.data.get(key)))]
    lines = [f"[Trainshed] {event.headline}", " · ".join([*facts, f"{event.time:%Y-%m-%d %H:%M:%S} UTC"])]
    if public_url and entity_of(event.name) in JOB_ENTITIES and event.name != "job.deleted":
        lines.append(f"{public_url}/jobs/{quote(event.subject)}")
    detail = _UNPRINTABLE.sub("", event.data.get("reason") or event.data.get("message") or "")
    return "\n".join([*map(one_line, lines), detail]).strip()


def _spelt(value: object) -> str:
    if isinstance(value, list):
        rest = len(value) - _ITEMS_SHOWN
        return ", ".join(value[:_ITEMS_SHOWN]) + (f" and {rest} more" if rest > 0 else "")
    return value if isinstance(value, str) else ""
