"""Software that few viewers need. It is installed on first use, in a sandbox that holds no job's files."""

import asyncio
import contextlib
import fcntl
import hashlib
import shlex
import sys
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import TextIO

from trainshed_proto.errors import TrainshedError
from trainshed_shared.folders import remove_tree
from trainshed_shared.pods.pod import Pod, membership_of
from trainshed_shared.pods.walls import Walls, proxies_and_mirrors
from trainshed_shared.sandbox import Bind
from trainshed_viz.confinement import confined, exit_code
from trainshed_viz.programs import SCRIPTS, Environment
from trainshed_viz.settings import VizSettings

PREFIX = PurePosixPath("/opt/viewer")

_BUILD_SECONDS = 3600


async def built(environment: Environment, settings: VizSettings, note: Callable[[str], None]) -> Path:
    """A virtual environment, which works where it is bound at PREFIX."""
    identity = repr(
        [environment.requirements, environment.finishing_script, sys.version, str(Path(sys.executable).resolve())]
    )
    folder = settings.viewer_environments / hashlib.sha256(identity.encode()).hexdigest()[:20]
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        while not _try_to_lock(lock):  # another viewer is building it
            await asyncio.sleep(0.5)
        if not (folder / "complete").exists():
            await _build(environment, folder, settings, note)
            (folder / "complete").touch()
    return folder / "root"


def _try_to_lock(file: TextIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


async def _build(environment: Environment, folder: Path, settings: VizSettings, note: Callable[[str], None]) -> None:
    assert settings.viewer_sandbox
    root, scratch, variables = folder / "root", folder / "scratch", settings.viewer_build_variables
    await asyncio.to_thread(remove_tree, root)
    root.mkdir()
    root.chmod(0o755)
    settings.viewer_sandbox.hand_over(root)
    named = {Path(value) for value in variables.values() if value.startswith("/")}
    certificates = [path for path in named if path.exists() and not path.is_relative_to("/etc/ssl/certs")]
    create = [sys.executable, "-m", "venv", "--without-pip", str(PREFIX)]
    install = [sys.executable, "-m", "pip", "--python", f"{PREFIX}/bin/python", "install", *environment.requirements]
    install += ["--no-input", "--no-cache-dir", "--disable-pip-version-check", "--progress-bar=off"]
    finish = [f"{PREFIX}/bin/python", f"{SCRIPTS}/{environment.finishing_script}"]
    steps = [create, install, finish] if environment.finishing_script else [create, install]
    walls = Walls(opened=proxies_and_mirrors(variables))
    pod = Pod(settings.viewer_sandbox, folder / "pod", walls) if settings.viewer_sandbox.pasta else None
    joined = contextlib.ExitStack()
    try:
        network = await asyncio.to_thread(joined.enter_context, membership_of(pod))
        async with confined(
            settings.viewer_sandbox,
            ["sh", "-c", " && ".join(map(shlex.join, steps))],
            scratch=scratch,
            binds=[Bind(root, PREFIX, read_only=False), *map(Bind.in_place, certificates)],
            variables=variables,
            network=network,
            note=note,
        ) as process:
            code = await exit_code(process, within=_BUILD_SECONDS)
    finally:
        joined.close()
        await asyncio.to_thread(remove_tree, scratch)
    if code != 0:
        raise TrainshedError(f"{environment.title} could not be installed. `trainshed viz log` shows what pip printed.")
