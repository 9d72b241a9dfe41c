"""When a command ends, lets what still reads its output from a pipe, such as `tee`, write the last lines.

The other leftovers are killed first, since a daemon would keep the pipe open. One that is busy is spared for a moment:
it may be a reader that has only just been forked, and has no pipe for its input yet.
"""

import contextlib
import os
import signal
import time
from pathlib import Path

import psutil

from trainshed_shared.processes import descendants_of, is_alive, send_signal

_PAUSE_SECONDS, _ROUNDS, _ROUNDS_IF_BUSY = 0.02, 500, 25

# For the sandbox's first shell, which sees only the job's processes. Those of `job shell` have another session.
DRAIN_IN_SANDBOX = f"""\
facts() {{ read -r stat </proc/$1/stat && read -r state parent _ session _ <<<"${{stat##*) }}"; }}
facts $$; own_session=$session
for ((round = 0; round < {_ROUNDS}; round++)); do
    waiting=
    for folder in /proc/[0-9]*; do
        pid=${{folder#/proc/}}
        [[ $pid != 1 && $pid != $$ ]] && facts $pid && [[ $state != Z && $parent != 0 ]] || continue
        if [[ $session = $own_session && ( -p $folder/fd/0 || -p /proc/$parent/fd/0 ) ]] ||
            [[ $session = $own_session && $state = [RD] && $round -lt {_ROUNDS_IF_BUSY} ]]
        then waiting=1; else kill -KILL $pid; fi
    done
    [[ $waiting ]] || break
    /bin/sleep {_PAUSE_SECONDS}
done"""


def drain() -> None:
    """The same for the keeper, where there is no sandbox."""
    for number in range(_ROUNDS):
        leftovers = list(filter(is_alive, descendants_of(psutil.Process())))
        awaited = [each for each in leftovers if _may_read_output(each, spare_busy=number < _ROUNDS_IF_BUSY)]
        if not awaited:
            return
        send_signal([each for each in leftovers if each not in awaited], signal.SIGKILL)
        time.sleep(_PAUSE_SECONDS)


def _may_read_output(process: psutil.Process, *, spare_busy: bool) -> bool:
    with contextlib.suppress(psutil.Error, OSError):
        is_busy = spare_busy and process.status() in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)
        reads = any(Path(f"/proc/{pid}/fd/0").is_fifo() for pid in (process.pid, process.ppid()))
        return os.getsid(process.pid) == os.getsid(0) and (is_busy or reads or process.name() == "tee")
    return False
