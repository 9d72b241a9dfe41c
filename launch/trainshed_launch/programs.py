"""What a shell command runs: set-up, a test, or a program that could take hyperparameters."""

import re
from collections.abc import Sequence

from trainshed_launch.syntax import Command, UnreadableError, commands_in, parse

_WRAPPERS = re.compile(r"builtin|command|env|exec|ionice|nice|nohup|setsid|stdbuf|sudo|taskset|time|timeout")
_OF_A_WRAPPER = re.compile(r"-.*|\w+=.*|[\d.,-]+[smhd]?|[A-Z_]+", re.DOTALL)
_TESTS = re.compile(r"test|\[|which|type|hash|[ef]?grep|pgrep|cmp|diff|mountpoint")
_SET_UP = re.compile(
    r"[.:]|source|cd|pushd|popd|set|shopt|export|unset|alias|ulimit|umask|trap|read|let|shift|wait|exit|kill|module"
    r"|break|continue|return|true|false|echo|printf|pwd|printenv|date|sleep|hostname|uname|whoami|id|nproc|lscpu|free"
    r"|df|du|tree|mkdir|mktemp|mkfifo|touch|cp|mv|rm|rmdir|ln|chmod|chown|rsync|sync|tar|zip|unzip|gzip|gunzip|xz|zstd|7z"
    r"|cat|tee|ts|head|tail|sed|awk|cut|tr|sort|uniq|wc|yes|seq|envsubst|patch|md5sum|sha\d+sum|ldconfig|cmake|gcc|g\+\+"
    r"|nvcc|curl|wget|git|dvc|aws|gsutil|rclone|obsutil|kaggle|hf|huggingface-cli|apt|apt-get|apk|yum|dnf|pip[\d.]*"
    r"|ls|stat|virtualenv|nvidia-smi|npu-smi|tensorboard|trainshed-save"
)
# These are set-up too, but only with such arguments.
_SET_UP_BY_ARGUMENTS = re.compile(
    r"(conda|mamba|micromamba|uv|poetry|pdm|pipenv|pixi) "
    r"(activate|deactivate|install|create|env|sync|pip|venv|add|init|info|list|config|update|clean|lock|python)\b.*"
    r"|(python[\d.]*|\$\{?\w+\}?)( -u)? "
    r"(-V|--version|-m (pip|venv|ensurepip)\b.*|setup\.py (install|develop|build\w*)\b.*)"
    r"|accelerate (config|env)\b.*"
    r"|wandb (login|offline|online|disabled)\b.*|ray (start|status)\b.*|make( (-\S+|\d+|all|build|install))*"
    r"|find (?!.*-exec).*|eval \$\(.*\)",
    re.DOTALL,
)
_SHELLS = re.compile(r"(.*/)?((ba|da|z|k|a)?sh|su|flock|script)|\$\{?SHELL\}?")


def unwrapped(command: Command) -> Sequence[str]:
    """Its words from the program's name on, without `env A=1`, `timeout 1h` and their like."""
    words = list(command.words)
    while words and _WRAPPERS.fullmatch(words[0].rpartition("/")[2]):
        del words[0]
        while words and _OF_A_WRAPPER.fullmatch(words[0]):
            del words[0]
    return [words[0].rpartition("/")[2], *words[1:]] if words else []


def is_test(command: Command) -> bool:
    """Whether it asks a question, as the left side of `[ -f x ] && source x` does."""
    is_look_up = command.name == "command" and command.words[1:2] in (["-v"], ["-V"])
    is_look_up |= command.name in ("ls", "stat") and command.is_redirected  # a plain `ls` is there to be read
    return command.kind in ("test", "arithmetic") or is_look_up or bool(_TESTS.fullmatch(command.name))


def is_program(command: Command) -> bool:
    """Whether the command may be the job's program: it is neither a test nor known to be set-up."""
    if is_test(command) or not (words := unwrapped(command)):
        return False
    return not (_SET_UP.fullmatch(words[0]) or _SET_UP_BY_ARGUMENTS.fullmatch(" ".join(words)))


def abandoned_program(script: str) -> Command | None:
    """The program that the script starts in the background just before it ends, as in `nohup python train.py &`."""
    try:
        statements = parse(script) if re.search(r"(?<![&>|])&(?![&>])", script) else []
    except UnreadableError:
        return None
    if any(command.name == "trap" and "wait" in command.text for command in commands_in(statements)):
        return None
    for statement in reversed(statements):
        commands = list(commands_in([statement]))
        if statement.is_in_background and (program := next(filter(is_program, commands), None)):
            return program
        if not statement.is_in_background and any(command.name not in ("echo", "disown") for command in commands):
            break
    return None


def inner_script(command: Command) -> Sequence[str]:
    """For `bash -c SCRIPT NAME ...`, also behind a launcher, the words from SCRIPT on."""
    in_options = False
    for number, word in enumerate(command.words):
        if in_options and re.fullmatch(r"-[abd-z]*c[a-z]*", word):
            return command.words[number + 1 :]
        in_options = bool(_SHELLS.fullmatch(word)) or (in_options and (word[:1] in "-+" or word == "pipefail"))
    return []
