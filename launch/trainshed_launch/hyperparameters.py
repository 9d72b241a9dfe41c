"""Refuses a new job whose hyperparameters might not reach its script. Stored jobs are not asked again."""

import re

from trainshed_launch.layouts.checks import launch_specs_of
from trainshed_launch.programs import inner_script, is_program, unwrapped
from trainshed_launch.syntax import Command, Statement, UnreadableError, commands_in, parse
from trainshed_proto.command import PLACEHOLDER, with_arguments
from trainshed_proto.errors import BadInputError
from trainshed_proto.spec import Arguments, JobSpec

_MARK = "__hyperparameters__"  # one word to the parser
_ADVICE = f"Write {PLACEHOLDER} where they belong, as in `python train.py {PLACEHOLDER} && echo done`."
_THROUGH_A_SHELL = (
    f"Write the inner command by itself, or pass them on: `bash -c 'python train.py \"$@\"' bash {PLACEHOLDER}`."
)


def check_hyperparameters_arrive(spec: JobSpec) -> None:
    if not spec.hyperparameters and spec.arguments == Arguments():
        return
    for field, launch_spec in launch_specs_of(spec):
        if launch_spec.command and launch_spec.arguments and (objection := _objection(launch_spec.command)):
            raise BadInputError.at(field, objection)


def _objection(command: str) -> str | None:
    is_placed = PLACEHOLDER in command
    try:
        statements = parse(with_arguments(command, spelt=_MARK))
    except UnreadableError:
        return None if is_placed else f"It is not clear which program is to get the hyperparameters. {_ADVICE}"
    takers = [each for each in commands_in(statements) if _MARK in each.text]
    if not takers:
        return f"No program would get the hyperparameters. {_ADVICE}"
    if shell := next(filter(_drops_them, takers), None):
        return f"The hyperparameters would go to `{shell.name}`, and not to the program inside. {_THROUGH_A_SHELL}"
    doubt = None if is_placed else _doubt(statements)
    return doubt and f"{doubt} {_ADVICE}"


def _drops_them(command: Command) -> bool:
    """Whether the command is a `bash -c SCRIPT` that would lose the hyperparameters.

    The script gets only the words after its `$0`, and only if it reads `$@` or `$1`.
    """
    if _MARK not in (words := inner_script(command))[1:]:
        return False
    return words[1] == _MARK or not re.search(r"\$\{?[@*1-9]", words[0])


def _doubt(statements: list[Statement]) -> str | None:
    """Why hyperparameters at the command's end might miss the program, or None if its only program stands there."""
    last, commands = statements[-1].pipelines[-1].parts[-1], list(commands_in(statements))
    programs = list(filter(is_program, commands)) or [each for each in commands if each.name in ("source", ".")][-1:]
    if other := next((each for each in programs if each is not last), None):
        return f"The hyperparameters would go to `{_shown(last)}`, and not to `{_shown(other)}`."
    if not last.words or unwrapped(last)[:1] == ["eval"]:
        return f"The hyperparameters cannot follow `{_shown(last)}`."
    return None


def _shown(command: Command) -> str:
    text = " ".join(command.text.replace(_MARK, "").split())
    return text if len(text) <= 60 else f"{text[:57]}..."
