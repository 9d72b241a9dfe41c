"""`.gitignore` files, applied as git applies them."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec

from trainshed._transfer.checkout import repository_of
from trainshed_proto.errors import BadInputError
from trainshed_proto.paths import decode_name
from trainshed_proto.text import decode_text

# pathspec lets a rule for a folder decide for all that is in it, where git asks anew for each path. So rules and
# paths both get a last part that no file can have.
_FILE, _FOLDER, _EITHER = "/\0f", "/\0d", "/\0?"


@dataclass(frozen=True)
class IgnoreRules:
    layers: tuple[tuple[Path, GitIgnoreSpec], ...] = ()  # outermost first

    @classmethod
    def above(cls, folder: Path) -> "IgnoreRules":
        """The rules that a folder inherits from the repository around it."""
        top = repository_of(folder)
        if top is None:
            return cls()
        rules = cls()._with(top, top / ".git/info/exclude")
        for parent in reversed([parent for parent in folder.parents if parent.is_relative_to(top)]):
            rules = rules.entering(parent)
            # The user named this folder, so rules that ignore all of it do not count.
            if rules.ignores(parent / folder.relative_to(parent).parts[0], is_folder=True):
                return cls()
        return rules

    def entering(self, folder: Path) -> "IgnoreRules":
        return self._with(folder, folder / ".gitignore")

    def ignores(self, path: Path, *, is_folder: bool) -> bool:
        for base, spec in reversed(self.layers):
            name = decode_name(os.fsencode(path.relative_to(base).as_posix()))
            verdict = spec.check_file(name + (_FOLDER if is_folder else _FILE)).include
            if verdict is not None:
                return verdict
        return False

    def _with(self, base: Path, file: Path) -> "IgnoreRules":
        if not file.is_file():
            return self
        try:
            lines = map(_exact, decode_text(file.read_bytes()).split("\n"))
        except BadInputError as error:
            raise BadInputError(f"{file}: {error.detail}") from None
        return IgnoreRules((*self.layers, (base, _spec_of(filter(_is_pattern, lines)))))


def _spec_of(lines: Iterable[str]) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(lines, backend="simple")  # else what is installed would choose the syntax


def _exact(line: str) -> str:
    """The rule, made to match a path itself and nothing under it."""
    negation = "!" if line.startswith("!") else ""
    rule = re.sub(r"(?<!\\) +$", "", line.removeprefix("!"))
    pattern = rule.removesuffix("/")
    if not pattern or line.startswith("#"):
        return ""
    if "/" not in pattern:
        pattern = f"**/{pattern}"
    if pattern.endswith("/**"):
        pattern += "/*"
    return negation + pattern + (_FOLDER if rule.endswith("/") else _EITHER)


def _is_pattern(line: str) -> bool:
    try:
        _spec_of([line])
    except ValueError:
        return False  # git passes over these too
    return True
