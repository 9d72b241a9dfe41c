"""One JSON object a line, with the trace that it belongs to and without secrets."""

import json
import logging
import os
import re
import sys
from collections.abc import Mapping
from datetime import UTC, datetime

from trainshed_proto.masks import SECRET_MASK
from trainshed_shared.telemetry.traces import current_ids

_SECRET_SETTING = re.compile(r"TRAINSHED_\w*(SIGNING_KEY|SECRETS?_KEY|TOKEN|SECRET|PASSWORD)")
_SHORTEST_SECRET = 8  # a shorter one would mask ordinary words
# The first group stays: a password in an address, a credential in a header or a query, an API key.
_SECRET_SHAPES = re.compile(
    r"(://[^\s/:@]*:)[^\s/]+(?=@)|(\bBearer )[\w.~+/=-]{16,}|([?&](?:ticket|\w*token|code|key|sign)=)[^\s&\"']+"
    r"|(\bts_)[0-9a-f]{16,}"
)


class JsonFormatter(logging.Formatter):
    """A call adds fields of its own with `extra={"fields": {...}}`."""

    def __init__(self, service: str, variables: Mapping[str, str]) -> None:
        super().__init__()
        self._service = service
        self._secrets = [
            value
            for name, value in variables.items()
            if _SECRET_SETTING.fullmatch(name) and len(value) >= _SHORTEST_SECRET
        ]

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "service": self._service,
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
            **current_ids(),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps({name: self._masked(each) if isinstance(each, str) else each for name, each in entry.items()})

    def _masked(self, text: str) -> str:
        """No call is meant to log a secret, but libraries quote what they fail on."""
        for secret in self._secrets:
            text = text.replace(secret, SECRET_MASK)
        return _SECRET_SHAPES.sub(lambda found: "".join(found.groups("")) + SECRET_MASK, text)


def log_as_json(service: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter(service, os.environ))
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    logging.captureWarnings(True)
    sys.excepthook = lambda *failure: logging.critical("The process failed.", exc_info=failure)
    for chatty in ("httpx", "alembic.runtime.plugins"):
        logging.getLogger(chatty).setLevel(logging.WARNING)


def as_text(line: str) -> str:
    """A line of a log, for people. What is not our JSON stays as it is."""
    try:
        entry = json.loads(line)
        return "\n".join(filter(None, [entry["message"], entry.get("exception")]))
    except (ValueError, KeyError, TypeError):
        return line
