"""The packages that a platform installs from the code's folder before it starts the script."""

import shlex
from dataclasses import replace
from pathlib import PurePosixPath

from trainshed_launch.launch_spec import RUN_FOLDER, RUN_VOLUME, LaunchSpec

_FAILURE = "installation-failure"
_INSTALL = """\
if [ -f {file} ]; then
    "$(command -v python || command -v python3)" -m pip install {arguments} || {{
        echo {reason} >{failure}
        exit 1
    }}
fi"""


def installing(launch_spec: LaunchSpec, root: PurePosixPath, *files: str) -> LaunchSpec:
    """Install each of these requirements files, or `setup.py`, before the command.

    Those that are absent are skipped.
    """
    steps = [
        _INSTALL.format(
            file=shlex.quote(file),
            arguments="." if file == "setup.py" else f"-r {shlex.quote(file)}",
            reason=shlex.quote(f"pip could not install {file}. The log says why."),
            failure=shlex.quote(str(root / RUN_FOLDER / _FAILURE)),
        )
        for file in dict.fromkeys(files)
    ]
    return replace(launch_spec, failure_files=[f"{RUN_VOLUME}/{_FAILURE}", *launch_spec.failure_files]).with_prelude(
        *steps
    )
