"""Starts one child, and quotes its log if it fails."""

import subprocess

from trainshed_deploy.stack import forks
from trainshed_deploy.stack.child import Child
from trainshed_deploy.stack.home import Home
from trainshed_proto.errors import TrainshedError
from trainshed_shared.telemetry.logs import as_text

_LOG_BYTES = 50 * 2**20
_QUOTED_LINES = 12


def start(home: Home, child: Child, *, may_fork: bool = False) -> subprocess.Popen[bytes]:
    child.prepare()
    log = home.log(child.name)
    if log.exists() and log.stat().st_size > _LOG_BYTES:
        log.replace(log.with_suffix(".old"))
    with log.open("ab") as output:
        return forks.spawn(
            child.argv,
            child.environment,
            output,
            folder=home.path,
            parent_death_signal=child.stop_signal,
            may_fork=may_fork,
        )


def failure_of(home: Home, name: str, what: str) -> TrainshedError:
    log = home.log(name)
    lines = log.read_text(errors="replace").splitlines()[-_QUOTED_LINES:] if log.exists() else []
    last_lines = "\n".join(map(as_text, lines)).splitlines()[-_QUOTED_LINES:]
    return TrainshedError("\n".join([f"{name} {what}. The end of {log}:", *last_lines]))
