"""Globs that choose among a job's files. They read as in .gitignore."""

from collections.abc import Callable, Iterable
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag

from trainshed_proto.fields import Line, text_of


def glob_matcher(globs: Iterable[str]) -> Callable[[str], bool]:
    """`*.pt` matches in any folder, and a folder's name matches all in it. Raises ValueError for a bad glob."""
    from pathspec import GitIgnoreSpec  # the command line seldom needs it

    lines = [glob.removeprefix(".") if glob.startswith("./") else glob for glob in globs]
    return GitIgnoreSpec.from_lines(lines).match_file


def _checked(glob: str) -> str:
    try:
        glob_matcher([glob])
    except ValueError:
        raise ValueError("This is not a glob. Write it like `runs/**` or `*.pt`.") from None
    return glob


def _choose(value: object) -> str:
    is_a_path = isinstance(value, str) and not value.isalnum()
    return "[globs]" if is_a_path or isinstance(value, list) else "[switch]"


Glob = Annotated[Line, text_of(at_least=1, at_most=1024), AfterValidator(_checked)]
_Globs = Annotated[list[Glob], Field(max_length=200), BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
AllNoneOrGlobs = Annotated[Annotated[bool, Tag("[switch]")] | Annotated[_Globs, Tag("[globs]")], Discriminator(_choose)]
