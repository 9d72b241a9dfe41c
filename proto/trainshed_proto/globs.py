"""Globs that choose among a job's files. They read as in .gitignore."""

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag

from trainshed_proto.fields import Line, text_of

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


def glob_matcher(globs: Iterable[str]) -> Callable[[str], bool]:
    """`*.pt` matches in any folder, and a folder's name matches all in it. Raises ValueError for a bad glob."""
    import re2  # a client never matches, and need not have it

    spec, options = _parsed(globs), re2.Options()
    options.log_errors = False
    # RE2 takes linear time. pathspec's own backend for it compiles all globs as one, which fails for many long ones.
    for pattern in spec.patterns:
        if pattern.regex:
            try:
                pattern.regex = re2.compile(pattern.regex.pattern.replace("[:", r"[\:"), options)  # no POSIX classes
            except re2.error as error:
                raise ValueError(error) from None
    return lambda path: spec.match_file(path.encode(errors="replace").decode())  # RE2 takes only whole characters


def _parsed(globs: Iterable[str]) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec  # the command line seldom needs it

    lines = [glob.removeprefix(".") if glob.startswith("./") else glob for glob in globs]
    try:
        return GitIgnoreSpec.from_lines(lines, backend="simple")
    except re.error as error:
        raise ValueError(error) from None


def _checked(glob: str) -> str:
    try:
        _parsed([glob])
    except ValueError:
        raise ValueError("This is not a glob. Write it like `runs/**` or `*.pt`.") from None
    return glob


def _choose(value: object) -> str:
    is_a_path = isinstance(value, str) and not value.isalnum()
    return "[globs]" if is_a_path or isinstance(value, list) else "[switch]"


Glob = Annotated[Line, text_of(at_least=1, at_most=1024), AfterValidator(_checked)]
_Globs = Annotated[list[Glob], Field(max_length=200), BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
AllNoneOrGlobs = Annotated[Annotated[bool, Tag("[switch]")] | Annotated[_Globs, Tag("[globs]")], Discriminator(_choose)]
