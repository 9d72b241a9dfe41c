"""The command line that runs in a replica's folders, with a sandbox or without."""

import contextlib
import getpass
import os
import shlex
import stat
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from trainshed_launch.launch_spec import TOOLS, Mount
from trainshed_launch.shell import command_line, exports
from trainshed_launch.variables import expanded
from trainshed_launch.workspaces import LOGIN_SHELL
from trainshed_proto.workspaces import SSH_USER
from trainshed_runner.core import firewall, root_mounts
from trainshed_runner.core.bounds import most_processes, process_backstop
from trainshed_runner.core.devices.access import DeviceAccess
from trainshed_runner.core.devices.settings import settings_for_job
from trainshed_runner.core.drain import DRAIN_IN_SANDBOX
from trainshed_runner.core.image_root import ImageRoot
from trainshed_runner.core.node_python import Installation
from trainshed_runner.core.pods import machines, neighbours, openings, pod_variables
from trainshed_runner.core.replica_folders import ReplicaFolders
from trainshed_runner.owner.invocation import Invocation
from trainshed_shared.pods.pod import Membership
from trainshed_shared.sandbox import Bind, Sandbox, mode_for
from trainshed_shared.unix_users import USER, UnixUser

# A shell dies of SIGTERM at once, and the sandbox would end with it. After a stop, this waits for the rest.
_WAIT_OUT_GRACE = """\
trap 'stopping=1' TERM
exec 3>&2 2>/dev/null
[[ $stopping ]] || ({entry}) 2>&3 3>&-
status=$?
while [[ $stopping ]] && kill -0 -1; do /bin/sleep 0.05; done
{drain}
exit $status
"""
_ATTACHED = "attached"  # a folder that is empty outside the job's own mounts
# Stands in for the sandbox's init where there is no sandbox.
KEEPER = (sys.executable, "-E", "-P", "-m", "trainshed_runner.core.keeper")


@contextlib.contextmanager
def invocation_of(folders: ReplicaFolders, pod: Membership) -> Iterator[Invocation]:
    """The block may end as soon as the process has started."""
    sandbox, software, mounts = folders.sandbox, folders.software, [*folders.mounts]
    _put_up_firewall(folders)
    if not sandbox or isinstance(software, ImageRoot):  # otherwise they travel in memory
        mounts += _write_files(folders)
    if isinstance(software, Installation):
        mounts.append(folders.python_mount)
        variables = {**folders.host.network_variables, **software.overlay_variables(folders.python_mount.target)}
    else:
        variables = software.variables_on(folders.host)
    variables |= pod_variables(folders.launch, variables, shares_memory=bool(pod.shared_memory))
    variables = _with_the_jobs_own(folders, variables)
    if folders.launch_spec.python_path:
        search = [variables.get("PYTHONPATH"), *map(str, folders.launch_spec.python_path)]
        variables["PYTHONPATH"] = ":".join(filter(None, search))
    for name, folder in (("PATH", "bin"), ("PYTHONPATH", "lib")):
        ours = str(folders.root / TOOLS / folder)
        if any(str(path).startswith(f"{ours}/") for path in folders.launch_spec.files):
            variables[name] = ":".join(filter(None, [ours, variables.get(name)]))
    with contextlib.ExitStack() as stack:
        if sandbox:
            binds = [_bind(folders, mount, stack) for mount in mounts]
            yield _sandboxed(folders, sandbox, binds, variables, pod, stack)
        else:
            yield _plain(folders, mounts, variables)


def _put_up_firewall(folders: ReplicaFolders) -> None:
    launch, host = folders.launch, folders.host
    if group := folders.setup.cgroup and folders.setup.cgroup.firewalled:
        firewall.put_up(group, launch.replica.job_id, openings(launch, host), machines(launch, host))


def _with_the_jobs_own(folders: ReplicaFolders, of_software: Mapping[str, str]) -> dict[str, str]:
    launch_spec, env = folders.launch_spec, folders.launch.spec.env
    user = (folders.setup.user or UnixUser()).name if folders.host.sandbox else _own_user()
    base = {**of_software, "USER": user, "LOGNAME": user}
    of_launch_spec = {name: value for name, value in launch_spec.variables.items() if name not in env}
    of_launch_spec |= settings_for_job(
        folders.launch, folders.host.hardware.settings, sandboxed=bool(folders.host.sandbox)
    )
    platform = {**base, "PWD": str(launch_spec.workdir), **launch_spec.replaced_variables, **of_launch_spec}
    return base | of_launch_spec | expanded(env, platform)


def _bind(folders: ReplicaFolders, mount: Mount, stack: contextlib.ExitStack) -> Bind:
    """Bubblewrap closes a descriptor once it has mounted it, and a layout may mount a volume twice."""
    if (descriptor := folders.shared_descriptors.get(mount.volume)) is not None:
        stack.callback(os.close, descriptor := os.dup(descriptor))
    return Bind(folders.volume(mount.volume), mount.target, mount.read_only, descriptor)


def _write_files(folders: ReplicaFolders) -> list[Mount]:
    """The launch spec's files. Those among the tools share one mount, and each of the others has its own."""
    mounts, made, root = set(), set[PurePosixPath](), folders.volume("files")
    for path, text in folders.launch_spec.files.items():
        inner = path.relative_to(folders.root)
        if inner.parent not in made:
            (root / inner.parent).mkdir(parents=True, exist_ok=True)
            made.update(inner.parents)
        (file := root / inner).write_text(text, encoding="utf-8")
        file.chmod(mode_for(text) | stat.S_IWUSR)
        mounted = TOOLS if inner.is_relative_to(TOOLS) else inner
        mounts.add(Mount(f"files/{mounted}", folders.root / mounted, read_only=True))
    for folder in made:
        (root / folder).chmod(0o755)  # whatever the runner's umask is
    return list(mounts)


def _addresses(folders: ReplicaFolders) -> dict[str, str]:
    """By host name. A replica also answers to its own name where its layout has another."""
    own = {peer.name: peer.endpoint.address for peer in folders.launch.peers}
    return {folders.launch_spec.hostname_of(name): address for name, address in own.items()} | own


def _sandboxed(
    folders: ReplicaFolders,
    sandbox: Sandbox,
    binds: list[Bind],
    variables: dict[str, str],
    pod: Membership,
    stack: contextlib.ExitStack,
) -> Invocation:
    allocation, workdir = folders.launch.allocation, folders.launch_spec.workdir
    image = folders.software.folder if isinstance(folders.software, ImageRoot) else None
    pod_gpus = [gpu for peer in neighbours(folders.launch) for gpu in peer.allocation.gpus] if pod.shared_memory else []
    access = DeviceAccess(folders.host.hardware, allocation, True, image, pod_gpus, folders.launch.network == "host")
    devices, drivers, variables = access.grant(variables)
    binds += drivers
    folders.variables = variables
    binds, trees = _within_reach(folders, binds, stack)
    if isinstance(folders.software, ImageRoot):
        launch_spec = replace(folders.launch_spec, prelude=(*access.prelude, *folders.launch_spec.prelude))
        command = command_line(launch_spec, folders.shell)
        entry, binds, files, memory_folders = folders.software.entry(folders.host, command, workdir, variables, binds)
    else:
        binds += folders.software_binds
        # Exported in a subshell, where the user's variables cannot disturb the waiting.
        entry = f"cd {shlex.quote(str(workdir))}; {_running(command_line(folders.launch_spec), variables)}"
        files, memory_folders = {str(path): text for path, text in folders.launch_spec.files.items()}, []
    if not (folders.setup.cgroup and folders.setup.cgroup.pids):
        entry = process_backstop(sandbox, most_processes(folders.launch.max_processes)) + entry
    if folders.umask is not None:
        entry = f"umask {folders.umask:03o}; {entry}"
    command_of_sandbox = sandbox.command(
        _WAIT_OUT_GRACE.format(entry=entry, drain=DRAIN_IN_SANDBOX),
        binds=binds,
        files={**files, **pod.files},
        memory_folders=memory_folders,
        devices=devices,
        hostname=folders.launch_spec.hostname_of(folders.launch.replica.name),
        addresses=_addresses(folders),
        shared_memory=allocation.memory,
        shared_memory_folder=pod.shared_memory,
        logins={SSH_USER: str(LOGIN_SHELL)} if folders.launch.workspace else None,
    )
    argv, descriptors = stack.enter_context(command_of_sandbox)
    owning = folders.software.owning if isinstance(folders.software, ImageRoot) else ()
    attaching = root_mounts.attaching(folders.folder.absolute() / _ATTACHED, trees)
    return Invocation(
        [*access.pinning, *pod.entry, *owning, *attaching, *argv], pass_fds=[*descriptors, *trees], user=sandbox.uid
    )


def _within_reach(
    folders: ReplicaFolders, binds: list[Bind], stack: contextlib.ExitStack
) -> tuple[list[Bind], list[int]]:
    """Bubblewrap walks a path as root, which NFS may keep out of the user's folders. Those come as mount trees."""
    reachable, trees = [], []
    for bind in binds:
        if folders.setup.user and bind.descriptor is not None and not os.access(bind.source, os.F_OK):
            trees.append(tree := root_mounts.detached_tree(bind.descriptor))
            stack.callback(os.close, tree)
            reachable.append(Bind(folders.folder.absolute() / _ATTACHED / str(tree), bind.target, bind.read_only))
        else:
            reachable.append(bind)
    return reachable, trees


def _plain(folders: ReplicaFolders, mounts: list[Mount], variables: dict[str, str]) -> Invocation:
    access = DeviceAccess(folders.host.hardware, folders.launch.allocation, sandboxed=False)
    *_, variables = access.grant(variables)
    folders.variables = variables
    Path(folders.root).mkdir(mode=0o700)
    for mount in sorted(mounts, key=lambda mount: len(mount.target.parts)):
        Path(mount.target).parent.mkdir(parents=True, exist_ok=True)
        if not Path(mount.target).is_symlink():  # as it is in a volume that is mounted twice
            Path(mount.target).symlink_to(folders.volume(mount.volume).absolute())
    argv = [*access.pinning, *KEEPER, *command_line(folders.launch_spec)]
    return Invocation(argv, str(folders.launch_spec.workdir), variables)


def _own_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container may run as a number that has no name
        return USER


def _running(command: Sequence[str], variables: Mapping[str, str]) -> str:
    """A shell cannot export a name like SM_HP_BATCH-SIZE, though it passes one on. No secret has such a name."""
    plain = {name: value for name, value in variables.items() if name.isascii() and name.isidentifier()}
    odd = [f"{name}={value}" for name, value in variables.items() if name not in plain]
    return f"{exports(plain)}exec {shlex.join(['/usr/bin/env', *odd, *command] if odd else command)}"
