"""Starts one child, and quotes its log if it fails."""

import subprocess
from functools import partial

from trainshed_deploy.stack.child import Child
from trainshed_deploy.stack.home import Home
from trainshed_proto.errors import TrainshedError
from trainshed_shared.processes import signal_when_parent_dies
from trainshed_shared.telemetry.logs import as_text

_LOG_BYTES = 50 * 2**20
_QUOTED_LINES = 12


def start(home: Home, child: Child) -> subprocess.Popen[bytes]:
    child.prepare()
    log = home.log(child.name)
    if log.exists() and log.stat().st_size > _LOG_BYTES:
        log.replace(log.with_suffix(".old"))
    with log.open("ab") as output:
        return subprocess.Popen(
            child.argv,
            env=child.environment,
            cwd=home.path,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,  # Ctrl-C reaches us alone, and we stop the rest in order
            preexec_fn=partial(signal_when_parent_dies, child.stop_signal),
        )


def failure_of(home: Home, name: str, what: str) -> TrainshedError:
    log = home.log(name)
    lines = log.read_text(errors="replace").splitlines()[-_QUOTED_LINES:] if log.exists() else []
    last_lines = "\n".join(map(as_text, lines)).splitlines()[-_QUOTED_LINES:]
    return TrainshedError("\n".join([f"{name} {what}. The end of {log}:", *last_lines]))
