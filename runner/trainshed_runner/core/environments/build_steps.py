"""Runs the steps of a build. They execute what users chose, so they are confined as a job is."""

import contextlib
import re
import shlex
import site
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote

from trainshed_launch.shell import exports
from trainshed_proto.errors import BadInputError
from trainshed_proto.limits import BUILD_LOG_BYTES
from trainshed_runner.core.aftermath import explain
from trainshed_runner.core.invocations import KEEPER
from trainshed_runner.core.node_python import SYSTEM_PATH
from trainshed_runner.core.pods import build_pod
from trainshed_runner.core.staging import Staging
from trainshed_runner.owner.execution import Orders, started
from trainshed_runner.owner.invocation import Invocation
from trainshed_runner.owner.log_cap import LogCap
from trainshed_shared.folders import remove_tree
from trainshed_shared.pods.pod import membership_of
from trainshed_shared.sandbox import Bind, python_prefixes

_STEPS = Path(__file__).parent / "steps"
_STEP_HOURS = 2
_SHORTEST_HALF = 6  # masking a name like `ci` would garble the log
_KEPT_CHARACTERS = 200_000
_QUOTED_LINES, _QUOTED_CHARACTERS = 25, 2000


class StepFailedError(Exception):
    """Its text is the step's own complaint."""


def run_step(
    staging: Staging,
    step: str,
    arguments: Sequence[object],
    binds: Sequence[Bind],
    *,
    files: Mapping[str, str] | None = None,
    variables: Mapping[str, str] | None = None,
    quiet: bool = False,
    network: bool = True,
) -> str:
    """Runs steps/STEP.py in a fresh folder that holds `files`, and returns the end of what it printed.

    Other users' jobs may run in what it leaves, so of the job's variables it gets only `variables`. Those are masked.
    """
    host, scratch = staging.replica_folders.host, (staging.replica_folders.folder / f"build-{step}").absolute()
    remove_tree(scratch)
    scratch.mkdir()
    try:
        script = (_STEPS / f"{step}.py").read_text(encoding="utf-8")
        for name, text in {"step.py": script, **(files or {})}.items():
            (scratch / name).write_text(text, encoding="utf-8")
            (scratch / name).chmod(0o644)
        home = "/tmp" if host.sandbox else str(scratch)
        fixed = {"PATH": SYSTEM_PATH, "HOME": home, "TMPDIR": home, "LANG": "C.UTF-8"}
        secrets, variables = (
            _secrets_in(staging, variables or {}),
            {**host.network_variables, **(variables or {}), **fixed},
        )
        if site.ENABLE_USER_SITE:
            variables["PYTHONUSERBASE"] = site.getuserbase()
        command = [sys.executable, "-u", "-P", "step.py", *map(str, arguments)]
        with _confined(staging, command, scratch, variables, binds, network) as invocation:
            written = [scratch, *(bind.source for bind in binds if not bind.read_only)]
            return run_to_end(staging, invocation, quiet=quiet, folders=written, secrets=secrets)
    finally:
        remove_tree(scratch)


def _secrets_in(staging: Staging, variables: Mapping[str, str]) -> list[str]:
    """Also the halves of a `user:password`, and each as an address spells it."""
    values = [value for name, value in variables.items() if name not in staging.replica_folders.launch.spec.env]
    values += [half for value in values for half in value.split(":", 1) if len(half) >= _SHORTEST_HALF]
    return list({form for value in values for form in (value, quote(value, safe=":"), unquote(value))})


def run_to_end(
    staging: Staging, invocation: Invocation, *, quiet: bool, folders: Sequence[Path] = (), secrets: Sequence[str] = ()
) -> str:
    """Within the job's CPU, memory and processes. The `folders` that it writes to must leave the node its reserve."""
    limits, printed, cap = staging.replica_folders.limits, "", LogCap(BUILD_LOG_BYTES)
    disk = limits.disk._replace(size=0, folders=[str(folder.absolute()) for folder in folders], user_cache=None)

    def write_log(lines: bytes) -> None:
        if lines and not quiet:
            staging.write_log(lines.decode())

    def take(text: str) -> None:
        nonlocal printed
        printed = (printed + text)[-_KEPT_CHARACTERS:]
        write_log(cap.feed(text.encode(), time.monotonic()))

    def orders() -> Orders:
        staging.checkpoint()
        return Orders(gives_way=staging.gives_way())

    with started(invocation, limits._replace(seconds=3600 * _STEP_HOURS, grace_seconds=0, disk=disk)) as execution:
        ending = execution.watch(secrets, take, orders)
    write_log(cap.close())
    if ending.cause == "time_limit":
        raise StepFailedError(f"It was still running after {_STEP_HOURS} hours.")
    if ending.cause:
        raise StepFailedError(explain(staging.replica_folders, ending.cause, ending.code))
    if ending.code:
        raise StepFailedError(complaint_in(printed) or f"It ended with code {ending.code} and no message.")
    return printed


def complaint_in(printed: str) -> str:
    """The last lines of an installer's output, from the first of them that speaks of an error."""
    lines = [line.rstrip() for line in printed.splitlines() if line.strip()][-_QUOTED_LINES:]
    first = next((number for number, line in enumerate(lines) if re.match(r"(?i)\s*(error\b|\xd7)", line)), 0)
    return "\n".join(line[:400] for line in lines[first:])[-_QUOTED_CHARACTERS:]


@contextlib.contextmanager
def failing_as(summary: str) -> Iterator[None]:
    try:
        yield
    except StepFailedError as error:
        raise BadInputError.at("environment", f"{summary}\n{error}") from None


@contextlib.contextmanager
def _confined(
    staging: Staging, command: list[str], scratch: Path, variables: dict[str, str], binds: Sequence[Bind], network: bool
) -> Iterator[Invocation]:
    host = staging.replica_folders.host
    if not host.sandbox:
        yield Invocation([*KEEPER, *command], scratch, variables)
        return
    host.sandbox.hand_over(scratch)
    binds = [Bind(scratch, PurePosixPath("/tmp"), read_only=False), *binds]
    binds += map(Bind.in_place, [*python_prefixes(), *host.certificates])
    script = f"cd /tmp; umask 022; {exports(variables)}exec {shlex.join(command)}"
    with (
        membership_of(build_pod(scratch.parent, staging.replica_folders.launch, host) if network else None) as pod,
        host.sandbox.command(script, binds=binds, files=pod.files, network=network) as (argv, descriptors),
    ):
        yield Invocation([*pod.entry, *argv], pass_fds=descriptors, user=host.sandbox.uid)
