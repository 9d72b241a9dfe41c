"""`trainshed-save`, the program by which a script has its outputs saved at once."""

import shlex
from pathlib import PurePosixPath

from trainshed_launch.launch_spec import RUN_FOLDER, TOOLS

SAVE_REQUESTS = "save"  # a folder in the run volume. Only a runner makes it, so a local run has nothing to wait for

_PROGRAM = """\
#!/bin/sh
seconds=${{1:-600}}
case $seconds in *[!0-9]*)
    echo "Usage: trainshed-save [SECONDS]. It has every replica's outputs saved, and waits at most that long." >&2
    exit 2
esac
[ -d {folder} ] || exit 0
request={folder}/$$-$(date +%s%N) deadline=$(($(date +%s) + seconds))
: > "$request" || exit 1
[ "$seconds" = 0 ] && exit 0
while [ -e "$request" ]; do
    if [ "$(date +%s)" -gt "$deadline" ]; then
        echo "trainshed-save: the outputs are not saved after $seconds seconds. The platform keeps trying." >&2
        exit 1
    fi
    sleep 0.1 2>/dev/null || sleep 1
done
"""


def save_program(root: PurePosixPath) -> dict[PurePosixPath, str]:
    folder = shlex.quote(str(root / RUN_FOLDER / SAVE_REQUESTS))
    return {root / TOOLS / "bin/trainshed-save": _PROGRAM.format(folder=folder)}
