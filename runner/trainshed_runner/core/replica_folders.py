"""The folders of one replica, and the command line that runs in them, with a sandbox or without."""

import contextlib
import copy
import functools
import getpass
import os
import secrets
import shlex
import stat
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Self

from pydantic import BaseModel

from trainshed_launch.compose import compose
from trainshed_launch.launch_spec import TOOLS, LaunchSpec, Mount
from trainshed_launch.shell import BASH, command_line, exports
from trainshed_launch.variables import expanded
from trainshed_launch.workspaces import LOGIN_SHELL
from trainshed_proto.errors import BadInputError
from trainshed_proto.launch import Allocation, Endpoint, Launch
from trainshed_proto.storages import overlap
from trainshed_proto.units import parse_duration
from trainshed_proto.workspaces import SSH_USER
from trainshed_runner.core import firewall, root_mounts
from trainshed_runner.core.bounds import most_processes, process_backstop, unlocking
from trainshed_runner.core.devices.access import DeviceAccess
from trainshed_runner.core.devices.settings import settings_for_job
from trainshed_runner.core.drain import DRAIN_IN_SANDBOX
from trainshed_runner.core.host import Host
from trainshed_runner.core.image_root import ImageRoot
from trainshed_runner.core.job_users import user_of, writes_privately
from trainshed_runner.core.node_python import Installation
from trainshed_runner.core.pods import machines, neighbours, openings, pod_variables, retained_pod, shared_pod
from trainshed_runner.core.volumes import by_contents, make_folder, make_inner_folders, remove_file
from trainshed_runner.core.workspace_client import client_binds, with_client
from trainshed_runner.owner.cgroups import Cgroup
from trainshed_runner.owner.disk_watch import DiskLimit
from trainshed_runner.owner.execution import Limits
from trainshed_runner.owner.invocation import Invocation
from trainshed_shared.folders import remove_tree
from trainshed_shared.pods.pod import Membership, Pod
from trainshed_shared.sandbox import Bind, Sandbox, mode_for
from trainshed_shared.unix_users import PRIVATE_UMASK, UMASK, USER, UnixUser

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


class Setup(BaseModel):
    """What a runner has chosen for a replica, and its successor could not work out again. It holds no secret."""

    stand_in_root: PurePosixPath | None = None  # for `/`, where there is no sandbox
    cgroup: Cgroup | None = None
    image_shell: str | None = None  # if it runs in an image
    user: UnixUser | None = None  # unless all the node's jobs are one user

    @classmethod
    def on(cls, host: Host, launch: Launch) -> Self:
        # The stand-in root is short, because a Unix socket under TMPDIR gets only 107 bytes for its path.
        root = None if host.sandbox else PurePosixPath(tempfile.gettempdir(), f"trainshed-{secrets.token_hex(4)}")
        cgroup = host.cgroup and host.cgroup.child(launch.replica.key)
        if cgroup and host.firewall and launch.firewalled:
            cgroup = cgroup._replace(firewalled=host.firewall / cgroup.memory.name)
        return cls(stand_in_root=root, cgroup=cgroup, user=user_of(launch, host.sandbox))

    def clear_away(self) -> None:
        """Once the processes are gone."""
        if self.cgroup:
            self.cgroup.remove()
        if self.cgroup and self.cgroup.firewalled:
            firewall.take_down(self.cgroup.firewalled)
        if self.stand_in_root:
            remove_tree(Path(self.stand_in_root))


class ReplicaFolders:
    def __init__(self, folder: Path, launch: Launch, host: Host, setup: Setup | None = None) -> None:
        self.folder, self.launch, self.host = folder, launch, host
        self.setup = setup or Setup.on(host, launch)
        self._root = self.setup.stand_in_root or PurePosixPath("/")
        self.launch_spec = self._composed()
        self.software: Installation | ImageRoot = Installation.of_this_node()
        self._python = Mount("python", self._root / "opt/trainshed/python")
        self.variables: Mapping[str, str] = {}  # all that the command got, once it has been started
        self._mounts, self._is_settled = self.launch_spec.mounts, False
        self._software_binds: list[Bind] = []
        self._lent: dict[str, Path] = {}
        self._shared: dict[str, int] = {}
        self._pod_for = shared_pod
        self._own_volume = functools.cache(folder.joinpath)

    def _composed(self) -> LaunchSpec:
        launch, root = self.launch, self._root
        launch_spec = compose(launch, root)
        return with_client(launch_spec, launch, self.host.gateway, root) if launch.workspace else launch_spec

    @property
    def sandbox(self) -> Sandbox | None:
        """The job's. Builds use the host's, since all users share what they leave."""
        return self.host.sandbox and self.host.sandbox.for_user(self.setup.user)

    @property
    def cache_owner(self) -> str:
        """Names the caches that the job can write to. Code from colleagues has its own, apart from its owner's."""
        return " running ".join([self.launch.owner, *self.launch.inputs.authors])

    @property
    def umask(self) -> int | None:
        """None keeps the node's. What colleagues may read must not depend on how that was started."""
        if writes_privately(self.launch):
            return PRIVATE_UMASK
        return UMASK if self.setup.user else None

    @property
    def shell(self) -> str:
        return self.setup.image_shell or BASH

    @property
    def secrets(self) -> list[str]:
        return [*self.launch.spec.secret_env.values(), *([self.launch.workspace.key] if self.launch.workspace else [])]

    @property
    def limits(self) -> Limits:
        launch, home = self.launch, self.folder.absolute()
        writable = {self.volume(each.volume).absolute() for each in (*self._mounts, self._python) if not each.read_only}
        own = sorted(str(folder) for folder in writable if folder.is_relative_to(home))
        user_cache = str(self._lent["home-cache"].absolute()) if "home-cache" in self._lent else None
        return Limits(
            cpu=launch.allocation.cpu,
            memory=launch.allocation.memory,
            seconds=launch.time_limit,
            grace_seconds=parse_duration(launch.spec.stop_grace),
            cgroup=self.setup.cgroup,
            is_sandboxed=self.host.sandbox is not None,
            processes=most_processes(launch.max_processes),
            disk=DiskLimit(launch.allocation.disk, str(home), own, user_cache, unlocking(self.host.sandbox)),
        )

    def volume(self, name: str) -> Path:
        """`output/model` is a folder of the volume `output`, wherever that is."""
        outer = name
        while outer and outer not in self._lent:
            outer = outer.rpartition("/")[0]
        return self._lent[outer] / name[len(outer) + 1 :] if outer else self._own_volume(name)

    def lend(self, name: str, folder: Path) -> None:
        """Use a folder that outlives the replica as one of its volumes."""
        self._lent[name] = folder

    def lend_shared(self, name: str, folder: Path, descriptor: int) -> None:
        """Use somebody else's folder or file, already open. Its ownership is left as it is."""
        self._lent[name], self._shared[name] = folder, descriptor

    def _settle_mounts(self) -> list[Mount]:
        """Once all is lent. Makes the volumes that nobody filled, and returns the mounts of the replica's own."""
        if isinstance(self.software, ImageRoot):
            self.setup.image_shell = self.software.shell
        elif self.host.sandbox:
            self._software_binds = [*self.software.binds, *map(Bind.in_place, self.host.certificates)]
            self._software_binds += client_binds(self._software_binds) if self.launch.workspace else []
        software = [bind.target for bind in self._software_binds]
        # With software inside the user's cache, links that another job left would decide where that is mounted.
        mounts = [
            replace(mount, by_entry=False, skips_top=False) if mount.volume in self._shared else mount
            for mount in self.launch_spec.mounts
            if mount.volume != "home-cache" or not any(overlap(mount.target, each) for each in software)
        ]
        own = [mount for mount in (*mounts, self._python) if mount.volume not in self._shared]
        for mount in own:
            if mount.volume.startswith("output/"):  # an earlier attempt chose what is there
                make_folder(self.volume("output"), PurePosixPath(mount.volume).relative_to("output"), mount.target)
            self.volume(mount.volume).mkdir(parents=True, exist_ok=True)
        self._mounts, self._is_settled = by_contents(mounts, self.volume), True
        return own

    def finish_staging(self) -> None:
        """Settle the mounts, and let the job write to its own volumes."""
        own = self._settle_mounts()
        writable = [mount for mount in own if not mount.read_only]
        self._make_inner_folders(writable)
        for volume, _, inner in (name.partition("/") for name in self.launch_spec.failure_files):
            remove_file(self.volume(volume), PurePosixPath(inner))
        if isinstance(self.software, Installation):
            self.software.create_overlay(self.volume("python"))
        if sandbox := self.sandbox:
            for name in {mount.volume for mount in writable}:
                sandbox.hand_over(self.volume(name))
                for parent, folders, files in () if name in self._lent else os.walk(self.volume(name)):
                    for child in folders + files:
                        sandbox.hand_over(Path(parent, child))

    def _make_inner_folders(self, writable: list[Mount]) -> None:
        points = [*(mount.target for mount in self._mounts), *self.launch_spec.files]
        points += [bind.target for bind in self._software_binds]
        make_inner_folders(writable, points, self.launch_spec.folders, self.volume)

    def meet(self, endpoints: Sequence[Endpoint]) -> None:
        """Where the replicas are is known only once all have prepared."""
        for peer, endpoint in zip(self.launch.peers, endpoints, strict=True):
            peer.endpoint = endpoint
        self.launch_spec = self._composed()

    def reopened(self, command: str, allocation: Allocation) -> "ReplicaFolders":
        """The same folders for another command, once the job's processes are gone."""
        if not self._is_settled:  # another runner staged them
            self._settle_mounts()
        for folder in (self.volume(mount.volume) for mount in self._mounts):
            inner = folder.relative_to(self.folder) if folder.is_relative_to(self.folder) else None
            if inner and folder.resolve() != self.folder.resolve() / inner:  # a mount would follow it out
                raise BadInputError(f"The job put a link in the place of its folder `{inner}`.")
        for folder in map(self.volume, self.launch_spec.collected):  # the job's end moved these into its output
            folder.mkdir(exist_ok=True)
            if self.sandbox:
                self.sandbox.hand_over(folder)
        if self.host.sandbox:  # without one, the mount points are links of our own
            writable = [each for each in self._mounts if not (each.read_only or each.volume in self._shared)]
            self._make_inner_folders(writable)
        again, spec = copy.copy(self), self.launch.spec.model_copy(update={"stop_grace": "0s"})
        again.launch = self.launch.model_copy(update={"allocation": allocation, "time_limit": None, "spec": spec})
        again._pod_for = retained_pod
        again.launch_spec = replace(
            self.launch_spec,
            command=command,
            arguments=(),
            prelude=(),
            processes=(),
            launcher=(),
            collected=(),
            exit_notes=None,
        )
        return again

    def pod(self) -> Pod | None:
        """Ask once the replicas have met."""
        return self._pod_for(self.folder, self.launch, self.host)

    @contextlib.contextmanager
    def invocation(self, pod: Membership) -> Iterator[Invocation]:
        """The block may end as soon as the process has started."""
        sandbox, software, mounts = self.sandbox, self.software, [*self._mounts]
        self._put_up_firewall()
        if not sandbox or isinstance(software, ImageRoot):  # otherwise they travel in memory
            mounts += self._write_files()
        if isinstance(software, Installation):
            mounts.append(self._python)
            variables = {**self.host.network_variables, **software.overlay_variables(self._python.target)}
        else:
            variables = software.variables_on(self.host)
        variables |= pod_variables(self.launch, variables, shares_memory=bool(pod.shared_memory))
        variables = self._with_the_jobs_own(variables)
        if self.launch_spec.python_path:
            search = [variables.get("PYTHONPATH"), *map(str, self.launch_spec.python_path)]
            variables["PYTHONPATH"] = ":".join(filter(None, search))
        for name, folder in (("PATH", "bin"), ("PYTHONPATH", "lib")):
            ours = str(self._root / TOOLS / folder)
            if any(str(path).startswith(f"{ours}/") for path in self.launch_spec.files):
                variables[name] = ":".join(filter(None, [ours, variables.get(name)]))
        with contextlib.ExitStack() as stack:
            if sandbox:
                yield self._sandboxed(sandbox, [self._bind(mount, stack) for mount in mounts], variables, pod, stack)
            else:
                yield self._plain(mounts, variables)

    def _put_up_firewall(self) -> None:
        launch, host = self.launch, self.host
        if group := self.setup.cgroup and self.setup.cgroup.firewalled:
            firewall.put_up(group, launch.replica.job_id, openings(launch, host), machines(launch, host))

    def _with_the_jobs_own(self, of_software: Mapping[str, str]) -> dict[str, str]:
        launch_spec, env = self.launch_spec, self.launch.spec.env
        user = (self.setup.user or UnixUser()).name if self.host.sandbox else _own_user()
        base = {**of_software, "USER": user, "LOGNAME": user}
        of_launch_spec = {name: value for name, value in launch_spec.variables.items() if name not in env}
        of_launch_spec |= settings_for_job(self.launch, self.host.hardware.settings, sandboxed=bool(self.host.sandbox))
        platform = {**base, "PWD": str(launch_spec.workdir), **launch_spec.replaced_variables, **of_launch_spec}
        return base | of_launch_spec | expanded(env, platform)

    def _bind(self, mount: Mount, stack: contextlib.ExitStack) -> Bind:
        """Bubblewrap closes a descriptor once it has mounted it, and a layout may mount a volume twice."""
        descriptor = os.dup(self._shared[mount.volume]) if mount.volume in self._shared else None
        if descriptor is not None:
            stack.callback(os.close, descriptor)
        return Bind(self.volume(mount.volume), mount.target, mount.read_only, descriptor)

    def _write_files(self) -> list[Mount]:
        """The launch spec's files. Those among the tools share one mount, and each of the others has its own."""
        mounts, folders, root = set(), set[PurePosixPath](), self.volume("files")
        for path, text in self.launch_spec.files.items():
            inner = path.relative_to(self._root)
            if inner.parent not in folders:
                (root / inner.parent).mkdir(parents=True, exist_ok=True)
                folders.update(inner.parents)
            (file := root / inner).write_text(text, encoding="utf-8")
            file.chmod(mode_for(text) | stat.S_IWUSR)
            mounted = TOOLS if inner.is_relative_to(TOOLS) else inner
            mounts.add(Mount(f"files/{mounted}", self._root / mounted, read_only=True))
        for folder in folders:
            (root / folder).chmod(0o755)  # whatever the runner's umask is
        return list(mounts)

    def _addresses(self) -> dict[str, str]:
        """By host name. A replica also answers to its own name where its layout has another."""
        own = {peer.name: peer.endpoint.address for peer in self.launch.peers}
        return {self.launch_spec.hostname_of(name): address for name, address in own.items()} | own

    def _sandboxed(
        self,
        sandbox: Sandbox,
        binds: list[Bind],
        variables: dict[str, str],
        pod: Membership,
        stack: contextlib.ExitStack,
    ) -> Invocation:
        allocation, workdir = self.launch.allocation, self.launch_spec.workdir
        image = self.software.folder if isinstance(self.software, ImageRoot) else None
        pod_gpus = (
            [gpu for peer in neighbours(self.launch) for gpu in peer.allocation.gpus] if pod.shared_memory else []
        )
        access = DeviceAccess(self.host.hardware, allocation, True, image, pod_gpus, self.launch.network == "host")
        devices, drivers, variables = access.grant(variables)
        binds += drivers
        self.variables = variables
        binds, trees = self._within_reach(binds, stack)
        if isinstance(self.software, ImageRoot):
            launch_spec = replace(self.launch_spec, prelude=(*access.prelude, *self.launch_spec.prelude))
            command = command_line(launch_spec, self.shell)
            entry, binds, files, memory_folders = self.software.entry(self.host, command, workdir, variables, binds)
        else:
            binds += self._software_binds
            # Exported in a subshell, where the user's variables cannot disturb the waiting.
            entry = f"cd {shlex.quote(str(workdir))}; {_running(command_line(self.launch_spec), variables)}"
            files, memory_folders = {str(path): text for path, text in self.launch_spec.files.items()}, []
        if not (self.setup.cgroup and self.setup.cgroup.pids):
            entry = process_backstop(sandbox, most_processes(self.launch.max_processes)) + entry
        if self.umask is not None:
            entry = f"umask {self.umask:03o}; {entry}"
        command_of_sandbox = sandbox.command(
            _WAIT_OUT_GRACE.format(entry=entry, drain=DRAIN_IN_SANDBOX),
            binds=binds,
            files={**files, **pod.files},
            memory_folders=memory_folders,
            devices=devices,
            hostname=self.launch_spec.hostname_of(self.launch.replica.name),
            addresses=self._addresses(),
            shared_memory=allocation.memory,
            shared_memory_folder=pod.shared_memory,
            logins={SSH_USER: str(LOGIN_SHELL)} if self.launch.workspace else None,
        )
        argv, descriptors = stack.enter_context(command_of_sandbox)
        owning = self.software.owning if isinstance(self.software, ImageRoot) else ()
        attaching = root_mounts.attaching(self.folder.absolute() / _ATTACHED, trees)
        return Invocation(
            [*access.pinning, *pod.entry, *owning, *attaching, *argv], pass_fds=[*descriptors, *trees], user=sandbox.uid
        )

    def _within_reach(self, binds: list[Bind], stack: contextlib.ExitStack) -> tuple[list[Bind], list[int]]:
        """Bubblewrap walks a path as root, which NFS may keep out of the user's folders. Those come as mount trees."""
        reachable, trees = [], []
        for bind in binds:
            if self.setup.user and bind.descriptor is not None and not os.access(bind.source, os.F_OK):
                trees.append(tree := root_mounts.detached_tree(bind.descriptor))
                stack.callback(os.close, tree)
                reachable.append(Bind(self.folder.absolute() / _ATTACHED / str(tree), bind.target, bind.read_only))
            else:
                reachable.append(bind)
        return reachable, trees

    def _plain(self, mounts: list[Mount], variables: dict[str, str]) -> Invocation:
        access = DeviceAccess(self.host.hardware, self.launch.allocation, sandboxed=False)
        *_, variables = access.grant(variables)
        self.variables = variables
        Path(self._root).mkdir(mode=0o700)
        for mount in sorted(mounts, key=lambda mount: len(mount.target.parts)):
            Path(mount.target).parent.mkdir(parents=True, exist_ok=True)
            if not Path(mount.target).is_symlink():  # as it is in a volume that is mounted twice
                Path(mount.target).symlink_to(self.volume(mount.volume).absolute())
        argv = [*access.pinning, *KEEPER, *command_line(self.launch_spec)]
        return Invocation(argv, str(self.launch_spec.workdir), variables)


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
