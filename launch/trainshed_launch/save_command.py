"""`trainshed-save`, the program by which a script has its outputs saved at once."""

import shlex
from pathlib import PurePosixPath

from trainshed_launch.launch_spec import RUN_FOLDER, TOOLS
from trainshed_launch.save_requests import PLATFORM_AWAY, SAVE_REQUESTS

_PROGRAM = """\
#!/bin/sh
seconds=${{1:-600}}
case $seconds in *[!0-9]*)
    echo "Usage: trainshed-save [SECONDS]. It has every replica's outputs saved, and waits at most that long." >&2
    exit 2
esac
[ -d {folder} ] || exit 0
unless_away() {{
    [ -e {folder}/{away} ] || return 0
    rm -f "$request"
    echo "trainshed-save: the platform is out of reach. The outputs are saved when it is back." >&2
    exit 0
}}
request={folder}/$$-$(date +%s%N) deadline=$(($(date +%s) + seconds))
unless_away
: > "$request" || exit 1
[ "$seconds" = 0 ] && exit 0
while unless_away && [ -e "$request" ]; do
    if [ "$(date +%s)" -gt "$deadline" ]; then
        echo "trainshed-save: the outputs are not saved after $seconds seconds. The platform keeps trying." >&2
        exit 1
    fi
    sleep 0.1 2>/dev/null || sleep 1
done
"""


def save_program(root: PurePosixPath) -> dict[PurePosixPath, str]:
    folder = shlex.quote(str(root / RUN_FOLDER / SAVE_REQUESTS))
    return {root / TOOLS / "bin/trainshed-save": _PROGRAM.format(folder=folder, away=PLATFORM_AWAY)}
