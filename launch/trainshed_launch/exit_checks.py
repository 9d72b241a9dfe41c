"""Rewrites a command so that a line, or a part of a pipeline, that fails unhandled ends it and is noted.

`set -e -o pipefail` would not do: it lets `a && b` fail unnoticed, reaches into sourced files, and fails on SIGPIPE.
Checks are only put between commands, so quoting and line numbers stay as they were.
"""

import re
import shlex
from collections import defaultdict
from enum import Enum, auto
from pathlib import PurePosixPath

from trainshed_launch.programs import is_test
from trainshed_launch.syntax import Command, Pipeline, Statement, UnreadableError, commands_in, parse

# Files in the run volume. The first gets a line of `STATUS NUMBER...` for each failure. The second holds the number of
# a pipeline that the shell may not come back from. Numbers are places in `ExitChecks.commands`.
FAILED, STARTED = "failed-commands", "started-command"

_MOST_BYTES = 80_000  # Linux refuses an argument over 128 KiB, and a launcher quotes the script again
# For any POSIX shell, and joined into one line. `_trainshed_status NUMBER STATUS...` is given a pipeline's statuses.
_FUNCTIONS = """
_trainshed_status() {
    _trainshed_number=$1 _trainshed_first=0 _trainshed_failed=; shift;
    while [ $# != 0 ]; do
        if [ "$1" != 0 ] && { [ "$1" != 141 ] || [ $# = 1 ]; }; then
            [ $_trainshed_first != 0 ] || _trainshed_first=$1;
            _trainshed_failed="$_trainshed_failed $_trainshed_number";
        fi;
        _trainshed_number=$((_trainshed_number + 1)); shift;
    done;
    return $_trainshed_first;
};
_trainshed_check() {
    _trainshed_status "$@" && return;
    [ $_trainshed_first != @SPARED ] || return $_trainshed_first;
    echo "$_trainshed_first$_trainshed_failed" >>@FAILED || :; exit $_trainshed_first;
};
_trainshed_start() { printf '%-9s' "$1" 1<>@STARTED || :; };
_trainshed_join() { if [ -s @FAILED ]; then IFS=' ' read -r _trainshed_first _ <@FAILED; exit $_trainshed_first; fi; };
_trainshed_unread() { case $1 in 141) return 0;; 1|120) (echo) || return 0;; esac; return $1; };
_trainshed_keep() { "${@:1:$#-1}"; };
"""
# For a script that cannot be read. It names no line.
_PLAIN_BASH = (
    "set -o pipefail; "
    "trap '_trainshed_first=$?; [[ $_trainshed_first = 141 || ${BASH_SOURCE-} ]] || exit $_trainshed_first' ERR; "
)
_READS_STATUS = re.compile(r"\$\{?\?|PIPESTATUS")
_STOPS_READING = re.compile(r"head\b.*|[ef]?grep( .*)? -((?=\w*[qm])\w++|-quiet|-max-count\S*)( .*)?", re.DOTALL)
_JUMPS = {"exit", "return", "break", "continue"}
_CANNOT_FAIL = {":", "true", "trap", "let", "read", *_JUMPS}  # or their status does not mean a failure


class _Failure(Enum):
    """What becomes of a command's failure."""

    ENDS_THE_JOB = auto()
    IS_HANDLED = auto()  # the script looks at the status, which for a pipeline is that of its first failed part
    IS_LEFT_ALONE = auto()


class ExitChecks:
    """`script` is the rewritten one. `folder` is the run volume, as the job sees it."""

    def __init__(self, script: str, folder: PurePosixPath, *, is_bash: bool = True) -> None:
        self.commands: list[Command] = []
        self._source, self._folder, self._is_bash = script.encode(), folder, is_bash
        self._insertions: list[tuple[int, str]] = []
        self._options: dict[str, bool] = {}  # those that the script has set or unset so far
        self._calls: dict[str, list[_Failure]] = defaultdict(list)  # by the name of the program or function
        self._keeps_last_word = is_bash and bool(re.search(r"\$\{?_\b", script))
        try:
            self.script = self._rewritten(parse(script))
        except UnreadableError:
            self.script = (_PLAIN_BASH if is_bash else "set -e; ") + script

    def noted(self, failed: str, started: str) -> list[Command]:
        """The commands that failed, read from the two files that the checks write.

        The job can write anything into those files, so unknown numbers are ignored.
        """
        numbers = failed.partition("\n")[0].split()[1:] or started.split()
        known = {str(number): command for number, command in enumerate(self.commands)}
        return [known[number] for number in dict.fromkeys(numbers) if number in known]

    def line_of(self, command: Command) -> int:
        return self._source.count(b"\n", 0, command.start) + 1

    def _rewritten(self, statements: list[Statement]) -> str:
        commands = list(commands_in(statements))
        if len(commands) < 2:
            return self._source.decode()
        self._background = _background_failure(commands)
        self._killed = {
            word for each in commands if each.name == "kill" for word in each.words if "-0" not in each.words
        }
        self._block(statements, _Failure.ENDS_THE_JOB, is_last=True)
        self._functions([each for each in commands if each.kind == "function_definition"])
        chunks, done = [], 0
        for place, text in sorted(self._insertions, key=lambda insertion: insertion[0]):
            chunks += [self._source[done:place], text.encode()]
            done = place
        if len(script := b"".join([*chunks, self._source[done:]])) > _MOST_BYTES:
            raise UnreadableError
        # A script that traps SIGTERM means to go on after a stop has ended its program, to save what is left.
        traps_stop = any(each.name == "trap" and {"TERM", "SIGTERM", "15"} & {*each.words} for each in commands)
        values = {"FAILED": self._path(FAILED), "STARTED": self._path(STARTED), "SPARED": "143" if traps_stop else "0"}
        return re.sub(r"@(\w+)", lambda name: values[name[1]], " ".join(_FUNCTIONS.split())) + " " + script.decode()

    def _path(self, name: str) -> str:
        return shlex.quote(str(self._folder / name))

    def _functions(self, definitions: list[Command]) -> None:
        """Add checks inside each function that is called only where a failure ends the job.

        The last definition goes first, since a function's callers are usually defined after it.
        """
        for definition in reversed(definitions):
            name = definition.text.removeprefix("function ").replace("(", " ").split()[0]
            mentions = re.findall(rf"""(?<![\w./-]){re.escape(name)}(?=[\s;&|()`'"]|\Z)""", self._source.decode())
            if self._calls[name] == [_Failure.ENDS_THE_JOB] * (len(mentions) - 1) != []:
                for body in definition.bodies:
                    self._block(body, _Failure.ENDS_THE_JOB)

    def _block(self, statements: list[Statement], failure: _Failure, *, is_last: bool = False) -> None:
        for statement, following in zip(statements, [*statements[1:], None], strict=False):
            own = _milder(failure, self._background if statement.is_in_background else _as_read_by(following))
            is_plain = not statement.is_in_background and all(each.operator != "||" for each in statement.pipelines)
            for number, pipeline in enumerate(statement.pipelines):
                is_caught = any(each.operator == "||" for each in statement.pipelines[number:])
                is_question = bool(pipeline.operator) and (is_test(pipeline.parts[-1]) or _ends_in_jump(statement))
                # The last line's status is the job's, whatever it asks.
                is_handled = is_caught or pipeline.is_negated or (is_question and not (is_last and not following))
                self._pipeline(
                    pipeline,
                    _milder(own, _Failure.IS_HANDLED) if is_handled else own,
                    is_last=is_last and not following and is_plain and not pipeline.operator,
                )

    def _pipeline(self, pipeline: Pipeline, failure: _Failure, *, is_last: bool) -> None:
        parts, last = pipeline.parts, pipeline.parts[-1]
        if self._options.get("errexit") is False:
            failure = _Failure.IS_LEFT_ALONE
        self._note_options(last)
        opening, closing = self._around(pipeline, failure, is_last=is_last)
        if opening:
            self._insertions.append((parts[0].start, opening))
        for number, part in enumerate(parts):
            before, after = self._around_part(pipeline, number) if opening and part is not last else ("", "")
            self._insertions.append((part.start, before))
            self._calls[part.name].append(failure)
            if part.kind != "function_definition":
                self._block(part.conditions, _milder(failure, _Failure.IS_HANDLED))
                for body in part.bodies:
                    self._block(body, failure)
            self._insertions.append((part.end, after))
        self._insertions.append((last.end, closing))

    def _around(self, pipeline: Pipeline, failure: _Failure, *, is_last: bool) -> tuple[str, str]:
        """The text to insert before the pipeline and after it. Our own steps stay out of the trace of `set -x`."""
        parts, last = pipeline.parts, pipeline.parts[-1]
        is_lone, is_fatal = len(parts) == 1, failure is _Failure.ENDS_THE_JOB
        awaits_killed = last.name == "wait" and len(last.words) > 1 and self._killed.issuperset(last.words[1:])
        if failure is _Failure.IS_LEFT_ALONE or (is_lone and (awaits_killed or not (is_fatal and _can_fail(last)))):
            return "", ""
        number = len(self.commands)
        self.commands += parts
        whole = self._source[parts[0].start : last.end].decode()
        self.commands += [] if is_lone else [Command(parts[0].start, last.end, whole, "pipeline")]
        start = f"{{ {self._ours(f'_trainshed_start {len(self.commands) - 1}')}; }} 2>/dev/null"
        may_note_start = is_fatal and not any(_READS_STATUS.search(part.text) for part in parts)
        if is_last and is_lone and last.kind == "simple" and last.name not in ("wait", "tail"):
            # Nothing follows it, so that the shell can give way to the program, whose exit status is then the job's.
            # `tail --pid $!` would then wait for ever, since nobody would reap that process.
            return f"{start} && " if may_note_start else "", ""
        check = self._ours(self._call("_trainshed_check" if is_fatal else "_trainshed_status", pipeline, number))
        if is_lone and (file := _sourced_file(last)):  # its status is that of its last line
            check = f"_trainshed_first=$?; [ $_trainshed_first = 0 ] || [ -f {file} ] || "
            check += f"_trainshed_check {number} $_trainshed_first"
        if is_lone and _hides_failures(last) and self._background is _Failure.ENDS_THE_JOB:
            check += "; _trainshed_join"
        if may_note_start and not any(part.bodies for part in parts) and self._may_not_return(last):
            check += " && " + self._ours("_trainshed_start ''")
            return f"{{ {start}; ", f"; {{ {check}; }} 2>/dev/null; }}"
        return "{ ", f"; {{ {check}; }} 2>/dev/null; }}"

    def _ours(self, call: str) -> str:
        """Wrap a call of ours so that `$_` stays the last word of the user's command, as `mkdir a && cd $_` needs."""
        return f'_trainshed_keep {call} "$_"' if self._keeps_last_word else call

    def _may_not_return(self, command: Command) -> bool:
        return self._options.get("errexit", False) or (command.name == "exec" and len(command.words) > 1)

    def _call(self, function: str, pipeline: Pipeline, number: int) -> str:
        last = number + len(pipeline.parts) - 1
        if last == number or self._options.get("pipefail") is False:
            return f"{function} {last} $?"
        if self._is_bash:
            return f'{function} {number} "${{PIPESTATUS[@]}}"'
        earlier = " ".join(f'"$(cat {self._status_file(part)})"' for part in pipeline.parts[:-1])
        return f"_trainshed_first=$?; {function} {number} {earlier} $_trainshed_first"

    def _status_file(self, part: Command) -> str:
        """sh keeps only the status of a pipeline's last part."""
        return f"{self._path('status')}-$$-{part.start}"

    def _around_part(self, pipeline: Pipeline, number: int) -> tuple[str, str]:
        part, before, after = pipeline.parts[number], "", ""
        if any(_STOPS_READING.fullmatch(" ".join(each.words)) for each in pipeline.parts[number + 1 :]):
            # Python ignores SIGPIPE, and exits with 1 or 120 instead. A write shows whether the reader has left.
            before, after = "{ ", " || _trainshed_unread $? 2>/dev/null; }"
        if not self._is_bash:
            noting = shlex.quote(f"echo $? >{self._status_file(part)}")
            before, after = f"{{ trap {noting} EXIT; ( {before}", f"{after} ); }}"
        return before, after

    def _note_options(self, command: Command) -> None:
        for word, following in zip(command.words, [*command.words[1:], ""], strict=False):
            if command.name == "set" and re.fullmatch(r"[-+][a-zA-Z]+", word):
                names = ["errexit"] * ("e" in word) + [following] * word.endswith("o")
                self._options |= dict.fromkeys(names, word[0] == "-")


def _milder(one: _Failure, other: _Failure) -> _Failure:
    return max(one, other, key=lambda failure: failure.value)


def _ends_in_jump(statement: Statement) -> bool:
    """Whether the statement ends in a jump, as `try && break` does. The lines after it then handle its failure."""
    last = statement.pipelines[-1].parts[-1]
    if last.kind == "compound_statement" and last.bodies[0]:
        return _ends_in_jump(last.bodies[0][-1])
    return last.name in _JUMPS


def _as_read_by(following: Statement | None) -> _Failure:
    """How a failure is treated, given the next statement: reading `$?` handles it, but only printing `$?` does not."""
    first = following.pipelines[0].parts[0] if following else None
    while first and first.conditions:
        first = first.conditions[0].pipelines[0].parts[0]
    if not first or not _READS_STATUS.search(first.text) or first.name in ("echo", "printf"):
        return _Failure.ENDS_THE_JOB
    if first.name == "trap" or (first.bodies and first.kind not in ("case_statement", "compound_statement")):
        return _Failure.ENDS_THE_JOB  # its `$?` is of some later command
    return _Failure.IS_LEFT_ALONE if "PIPESTATUS" in first.text else _Failure.IS_HANDLED


def _background_failure(commands: list[Command]) -> _Failure:
    """How to treat the failure of a background program, which a bare `wait` would hide.

    A check needs a subshell, and `kill $!` would end that instead of the program. So a script that kills gets no check.
    """
    waits = [command for command in commands if command.name == "wait"]
    if not waits or any(map(_may_kill_one, commands)):
        return _Failure.IS_LEFT_ALONE
    return _Failure.ENDS_THE_JOB if all(map(_hides_failures, waits)) else _Failure.IS_HANDLED


def _may_kill_one(command: Command) -> bool:
    """Whether the command may kill one background program by itself.

    A trap that kills the whole group, or only at exit, does not count: it reaches the programs all the same.
    """
    if command.name == "trap" and (command.words[1:2] == ["kill 0"] or command.words[2:] == ["EXIT"]):
        return False
    return bool(re.search(r"\b(p?kill(all)?|disown)\b", command.text))


def _hides_failures(command: Command) -> bool:
    """`wait` gives the status of only the last program that it names."""
    awaited = command.words[1:]
    is_several = len(awaited) != 1 or bool(re.search(r"\[[@*]\]|pids|jobs", awaited[0], re.IGNORECASE))
    return command.name == "wait" and is_several and not any(word.startswith("-") for word in awaited)


def _can_fail(command: Command) -> bool:
    """Whether the command itself can fail. The commands inside a loop or an `if` have checks of their own."""
    if command.kind in ("simple", "test", "subshell"):
        return command.name not in _CANNOT_FAIL
    if command.kind in ("arithmetic", "function_definition") or not command.is_redirected:
        return False
    # A file that cannot be opened must not be mistaken for a question that was answered with no.
    inner = [command, *commands_in([statement for body in command.bodies for statement in body])]
    endings = [body[-1].pipelines for each in inner for body in each.bodies if body]
    return not any(len(ending) > 1 or ending[0].is_negated for ending in endings)


def _sourced_file(command: Command) -> str | None:
    """The file that the command sources, as written. With arguments, as in `source activate NAME`, there is none."""
    if command.name not in ("source", ".") or len(command.words) != 2:
        return None
    return command.written[1]
