"""Fills in the variables that a job's `env` refers to, as in `PATH: /x:$PATH`."""

import functools
import re
from collections.abc import Mapping

from trainshed_proto.errors import BadInputError

_MOST_CHARACTERS, _MOST_NESTED = 1_000_000, 50
# Without braces it must stand as a part of a path or a list does, so that `pa$HOME` and `$2b$12$x` stay as they are.
_REFERENCE = re.compile(
    r"(?<![^\s:;,=/])\$(?P<bare>[A-Za-z_]\w*)(?![^\s:;,/])"
    r"|\$\{(?P<name>[A-Za-z_]\w*)(?::(?P<operator>[-+])(?P<word>(?:[^{}]|\{\w+\})*))?\}"
)


def expanded(env: Mapping[str, str], platform: Mapping[str, str]) -> dict[str, str]:
    """Expand the references in `env`.

    In a variable's own value, its name means the platform's value, or nothing. An unknown name stays as written.
    """
    unfinished: set[str] = set()
    characters = 0

    @functools.cache
    def value_of(name: str) -> str:
        unfinished.add(name)
        value = fill(env[name], name)
        unfinished.remove(name)
        # The colons left by an unset variable would put the working directory on a search path.
        is_path_list = name.endswith("PATH") and value != env[name]
        return ":".join(filter(None, value.split(":"))) if is_path_list else value

    def fill(text: str, owner: str) -> str:
        return _REFERENCE.sub(lambda found: replacement(found, owner), text)

    def replacement(found: re.Match[str], owner: str) -> str:
        nonlocal characters
        if characters > _MOST_CHARACTERS or len(unfinished) > _MOST_NESTED:
            raise BadInputError.at(f"env.{owner}", "It refers to too many other variables. Write its value out.")
        name = found["bare"] or found["name"]
        value = value_of(name) if name in env and name not in unfinished else platform.get(name)
        characters += len(value or "")
        match found["operator"]:
            case "-":
                return value or fill(found["word"], owner)
            case "+":
                return fill(found["word"], owner) if value else ""
        return found[0] if value is None and name != owner else value or ""

    return {name: value_of(name) for name in env}
