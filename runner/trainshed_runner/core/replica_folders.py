"""The folders of one replica, and where its job finds them."""

import copy
import functools
import os
import secrets
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Self

from pydantic import BaseModel

from trainshed_launch.compose import compose
from trainshed_launch.launch_spec import LaunchSpec, Mount
from trainshed_launch.shell import BASH
from trainshed_proto.errors import BadInputError
from trainshed_proto.launch import Allocation, Endpoint, Launch
from trainshed_proto.storages import overlap
from trainshed_proto.units import parse_duration
from trainshed_runner.core import firewall
from trainshed_runner.core.bounds import most_processes, unlocking
from trainshed_runner.core.host import Host
from trainshed_runner.core.image_root import ImageRoot
from trainshed_runner.core.job_users import user_of, writes_privately
from trainshed_runner.core.node_python import Installation
from trainshed_runner.core.pods import retained_pod, shared_pod
from trainshed_runner.core.volumes import by_contents, make_folder, make_inner_folders, remove_file
from trainshed_runner.core.workspace_client import client_binds, with_client
from trainshed_runner.owner.cgroups import Cgroup
from trainshed_runner.owner.disk_watch import DiskLimit
from trainshed_runner.owner.execution import Limits
from trainshed_shared.folders import remove_tree
from trainshed_shared.pods.pod import Pod
from trainshed_shared.sandbox import Bind, Sandbox
from trainshed_shared.unix_users import PRIVATE_UMASK, UMASK, UnixUser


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
        self.root = self.setup.stand_in_root or PurePosixPath("/")
        self.launch_spec = self._composed()
        self.software: Installation | ImageRoot = Installation.of_this_node()
        self.python_mount = Mount("python", self.root / "opt/trainshed/python")
        self.variables: Mapping[str, str] = {}  # all that the command got, once it has been started
        self.mounts, self._is_settled = self.launch_spec.mounts, False
        self.software_binds: list[Bind] = []
        self._lent: dict[str, Path] = {}
        self.shared_descriptors: dict[str, int] = {}
        self._pod_for = shared_pod
        self._own_volume = functools.cache(folder.joinpath)

    def _composed(self) -> LaunchSpec:
        launch, root = self.launch, self.root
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
        writable = {
            self.volume(each.volume).absolute() for each in (*self.mounts, self.python_mount) if not each.read_only
        }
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
        self._lent[name], self.shared_descriptors[name] = folder, descriptor

    def _settle_mounts(self) -> list[Mount]:
        """Once all is lent. Makes the volumes that nobody filled, and returns the mounts of the replica's own."""
        if isinstance(self.software, ImageRoot):
            self.setup.image_shell = self.software.shell
        elif self.host.sandbox:
            self.software_binds = [*self.software.binds, *map(Bind.in_place, self.host.certificates)]
            self.software_binds += client_binds(self.software_binds) if self.launch.workspace else []
        software = [bind.target for bind in self.software_binds]
        # With software inside the user's cache, links that another job left would decide where that is mounted.
        mounts = [
            replace(mount, by_entry=False, skips_top=False) if mount.volume in self.shared_descriptors else mount
            for mount in self.launch_spec.mounts
            if mount.volume != "home-cache" or not any(overlap(mount.target, each) for each in software)
        ]
        own = [mount for mount in (*mounts, self.python_mount) if mount.volume not in self.shared_descriptors]
        for mount in own:
            if mount.volume.startswith("output/"):  # an earlier attempt chose what is there
                make_folder(self.volume("output"), PurePosixPath(mount.volume).relative_to("output"), mount.target)
            self.volume(mount.volume).mkdir(parents=True, exist_ok=True)
        self.mounts, self._is_settled = by_contents(mounts, self.volume), True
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
        points = [*(mount.target for mount in self.mounts), *self.launch_spec.files]
        points += [bind.target for bind in self.software_binds]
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
        for folder in (self.volume(mount.volume) for mount in self.mounts):
            inner = folder.relative_to(self.folder) if folder.is_relative_to(self.folder) else None
            if inner and folder.resolve() != self.folder.resolve() / inner:  # a mount would follow it out
                raise BadInputError(f"The job put a link in the place of its folder `{inner}`.")
        for folder in map(self.volume, self.launch_spec.collected):  # the job's end moved these into its output
            folder.mkdir(exist_ok=True)
            if self.sandbox:
                self.sandbox.hand_over(folder)
        if self.host.sandbox:  # without one, the mount points are links of our own
            writable = [each for each in self.mounts if not (each.read_only or each.volume in self.shared_descriptors)]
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
