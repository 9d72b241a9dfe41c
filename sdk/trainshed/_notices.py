"""Passes on what the server changed or withheld. The logger prints to standard error, unless it is configured."""

import logging
from collections.abc import Iterable

log = logging.getLogger("trainshed")


def report(notices: Iterable[str]) -> None:
    for notice in notices:
        log.warning("%s", notice)
