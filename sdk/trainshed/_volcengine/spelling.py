"""Tells a Volcengine job file by its keys, however they are spelled."""

import re
from collections.abc import Mapping
from typing import Any


def folded(key: object) -> str:
    """Real files spell one key as `ResourceQueueID`, `ResourceQueueId` and `Resource Queue ID`."""
    return re.sub(r"[\s_-]", "", str(key)).lower()


def is_task(document: Mapping[str, Any]) -> bool:
    telling = ("taskname", "entrypoint", "taskrolespecs", "usercodepath", "remotemountcodepath", "imageurl")
    return any(str(key)[:1].isupper() and folded(key) in telling for key in document)
