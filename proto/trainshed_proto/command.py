"""Where in a job's command its hyperparameters go."""

import re

PLACEHOLDER = "{hyperparameters}"

_QUOTED_OR_COMMENT = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*+"|(?<![^\s;&|])#[^\n]*""", re.DOTALL)
_HERE_DOCUMENT = re.compile(r"""<<-?\s*+['"\\]?(\w+)""")
# They cannot stay in "$@": a sourced script such as Conda's `activate` would get them, and a function would not.
SET_ASIDE = '_hyperparameters=("$@"); set --; '
ARGUMENTS = '"${_hyperparameters[@]}"'


def with_arguments(command: str, *, spelt: str | None = None) -> str:
    """Turn the command into a script that passes its own arguments on where the hyperparameters go.

    That way bash never parses their text. To show the command to people, pass the arguments' text as `spelt`.
    """
    prelude, arguments = (SET_ASIDE, ARGUMENTS) if spelt is None else ("", spelt)
    bare = _QUOTED_OR_COMMENT.sub(lambda found: (" " if found[0][0] == "#" else "_") * len(found[0]), command)
    if PLACEHOLDER in bare:
        for found in reversed(list(re.finditer(re.escape(PLACEHOLDER), bare))):
            command = command[: found.start()] + arguments + command[found.end() :]
        return prelude + command
    if PLACEHOLDER in command:
        raise ValueError(f"Take {PLACEHOLDER} out of the quotes or the comment: each one is quoted for you.")
    bare = bare.rstrip()
    into_tee = re.search(r"\|&?\s*+tee\b[^;&|\n]*+\Z", bare)
    if (
        into_tee
        or _ends_in_subshell(bare)
        or re.search(r"(?:\A|[;&|\\]|[;\n][^\S\n]*+(?:done|fi|esac|\}))\Z", bare)
        or _ends_in_here_document(command, bare)
    ):
        raise ValueError(f"Hyperparameters cannot follow this command. Write {PLACEHOLDER} where they belong.")
    return f"{prelude}{command[: len(bare)]} {arguments}"


def with_flags(command: str, flags: list[str]) -> str:
    """The command with the flags written into it, just before the hyperparameters' place."""
    if not flags:
        return command
    script = with_arguments(command).removeprefix(SET_ASIDE)
    return script.replace(ARGUMENTS, " ".join([*flags, PLACEHOLDER]))


def _ends_in_here_document(command: str, bare: str) -> bool:
    """Whether a here-document runs to the command's last line. One that closes earlier is only set-up."""
    lines = re.finditer(r"(?m)^\t*+(\w++)\n", command[: len(bare)])
    last_closed_at = {line[1]: line.start() for line in lines}
    opened = (_HERE_DOCUMENT.match(command, found.start()) for found in re.finditer(r"(?<!<)<<(?!<)", bare))
    return not all(each and last_closed_at.get(each[1], 0) > each.end() for each in opened)


def _ends_in_subshell(bare: str) -> bool:
    """True of `(cd src && train)`, but not of `train $(nproc)`."""
    depth = 0
    for position in reversed(range(len(bare) if bare.endswith(")") else 0)):
        depth += (bare[position] == ")") - (bare[position] == "(")
        if depth == 0:
            return not bare.endswith(("$", "<", ">"), 0, position)
    return False
