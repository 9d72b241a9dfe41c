"""`trainshed-save`, the program by which a script has its outputs saved at once."""

import shlex
from pathlib import PurePosixPath

from trainshed_launch.launch_spec import RUN_FOLDER, TOOLS
from trainshed_launch.save_requests import PLATFORM_AWAY, SAVE_REQUESTS, UNAWAITED

_PROGRAM = """\
#!/bin/sh
gives_up=
[ "$1" = --skip-outage ] && gives_up=yes && shift
seconds=${{1:-600}}
case $seconds in *[!0-9]*)
    echo "Usage: trainshed-save [--skip-outage] [SECONDS]. It has every replica's outputs saved." >&2
    exit 2
esac
[ -d {folder} ] || exit 0
now=$(date +%s)
request={folder}/$$-$(date +%s%N) deadline=$((now + seconds)) said=
if [ "$seconds" = 0 ]; then
    [ -e {folder}/{away} ] || : > "$request{unawaited}" || exit 1
    exit 0
fi
fail() {{
    rm -f "$request"
    echo "trainshed-save: $1 The platform keeps trying to save them." >&2
    exit 1
}}
trap 'rm -f "$request"; exit 1' HUP INT TERM
: > "$request" || exit 1
while [ -e "$request" ]; do
    before=$now now=$(date +%s)
    # The job was frozen, as it is on a node that is cut off.
    [ $((now - before)) -gt 10 ] && deadline=$((deadline + now - before))
    if [ -e {folder}/{away} ]; then
        [ "$gives_up" ] && fail "the platform is out of reach, so the outputs are not saved yet."
        [ "$said" ] || echo "trainshed-save: the platform is out of reach. Waiting for it to come back." >&2
        said=yes
        [ "$1" ] || deadline=$((now + seconds))
    fi
    [ "$now" -gt "$deadline" ] && fail "the outputs are not saved after $seconds seconds."
    sleep 0.1 2>/dev/null || sleep 1
done
"""


def save_program(root: PurePosixPath) -> dict[PurePosixPath, str]:
    folder = shlex.quote(str(root / RUN_FOLDER / SAVE_REQUESTS))
    program = _PROGRAM.format(folder=folder, away=PLATFORM_AWAY, unawaited=UNAWAITED)
    return {root / TOOLS / "bin/trainshed-save": program}
