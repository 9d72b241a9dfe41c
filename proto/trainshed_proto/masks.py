"""What stands in a secret's place."""

import re

SECRET_MASK = "********"


def parts_to_mask(secret: str) -> list[str]:
    """A log is masked line by line."""
    lines = [line.strip() for line in re.split(r"[\r\n]+", secret) if line.strip()]
    # Of a secret with many lines, a lone brace gives nothing away.
    return lines if len(lines) == 1 else [line for line in lines if len(line) >= 4]
