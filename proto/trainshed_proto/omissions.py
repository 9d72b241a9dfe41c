"""Says in a few lines what an upload leaves out."""

import re
from collections import defaultdict
from collections.abc import Iterator
from enum import StrEnum

_NAMED = 6
_NEVER_MISSED = re.compile(r"(^|/)(__pycache__/|\.\w+_cache/|\.ipynb_checkpoints/|\.DS_Store|[^/]*\.pyc)$")


class Reason(StrEnum):
    IGNORED = "ignored by git"
    OUTSIDE = "links that point outside the folder"
    SKIPPED = "submodules with `update = none`"
    ENVIRONMENT = "virtual environments"
    SECRET = "may hold secrets"
    SPECIAL = "not plain files"


class Omissions:
    def __init__(self) -> None:
        self._paths = defaultdict[Reason, list[str]](list)

    def add(self, reason: Reason, path: str) -> None:
        """A folder's path ends in a slash."""
        if not _NEVER_MISSED.search(path):
            self._paths[reason].append(path)

    def lines(self) -> Iterator[str]:
        for reason in filter(self._paths.__contains__, Reason):
            paths = sorted(self._paths[reason], key=lambda path: path.rstrip("/").count("/"))
            named = ", ".join(path if path.isprintable() else repr(path) for path in paths[:_NAMED])
            more = f" and {len(paths) - _NAMED:,} more" if len(paths) > _NAMED else ""
            yield f"Left out ({reason}): {named}{more}"
