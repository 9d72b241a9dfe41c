"""`trainshed run`: the same job, on this machine, with no server."""

import getpass
import itertools
import math
import secrets
import sys
import tempfile
from pathlib import Path

from trainshed._api.local_paths import named_code
from trainshed._job_file import WrittenFile
from trainshed.cli.output import say
from trainshed_deploy.local_environment import resolve_locally
from trainshed_deploy.local_execution import execute_locally
from trainshed_deploy.local_inputs import local_archives, stage_local_files
from trainshed_deploy.local_tracking import keep_repo
from trainshed_deploy.local_workdir import keep_workdirs
from trainshed_deploy.programs.catalogue import cache_folder
from trainshed_deploy.programs.sandbox_trial import find_sandbox
from trainshed_deploy.stack.options import this_machine
from trainshed_launch.resolution import resolve
from trainshed_launch.roles import roles_of
from trainshed_launch.tracking.launch_spec import AIM_VOLUME
from trainshed_proto.errors import BadInputError
from trainshed_proto.inputs import JobInputs
from trainshed_proto.jobs import new_job_id
from trainshed_proto.launch import Allocation, Launch, Outcome, Peer, ReplicaId
from trainshed_proto.resources import Resources
from trainshed_proto.sources import PathSource
from trainshed_proto.spec import JOB_KEYS, JobSpec
from trainshed_proto.units import parse_duration
from trainshed_runner.core.host import Host, network_variables
from trainshed_runner.core.replica_folders import ReplicaFolders
from trainshed_runner.outputs.workdir import note_baseline
from trainshed_shared.folders import remove_tree
from trainshed_shared.sandbox import Sandbox, SandboxUnavailableError

_OUTPUTS = Path("trainshed-output")


def run_locally(written: WrittenFile, output: Path | None, *, sandboxed: bool) -> tuple[str, Path, Outcome]:
    """Returns the run's id, its output folder and its outcome. The log goes to standard output."""
    spec = written.job()
    _refuse_what_needs_a_server(spec)
    if isinstance(spec.code, str):
        spec = spec.model_copy(update=named_code(written.document, written.local_path("code", spec.code)))
    spec = resolve(spec)
    host = Host(_sandbox() if sandboxed else None, network_variables=network_variables())
    peers = _peers(spec)
    environment, credentials = resolve_locally(written, host, gpu=any(peer.allocation.gpus for peer in peers))
    job_id, inputs = new_job_id(), JobInputs(environment=environment, archives=local_archives(spec, written))
    gang_secret = secrets.token_hex(32)
    (cache_folder() / "runs").mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=cache_folder() / "runs"))

    def replica_folders_of(peer: Peer) -> ReplicaFolders:
        launch = Launch(
            replica=ReplicaId(job_id=job_id, attempt=1, role=peer.role, index=peer.index),
            owner=getpass.getuser(),
            spec=spec,
            inputs=inputs,
            credentials=credentials,
            allocation=peer.allocation,
            time_limit=parse_duration(spec.max_runtime or "0") or None,
            peers=peers,
            gang_secret=gang_secret,
        )
        (folder / peer.name).mkdir()
        replica_folders = ReplicaFolders(folder / peer.name, launch, host)
        stage_local_files(replica_folders, written)
        note_baseline(replica_folders.folder)
        return replica_folders

    try:
        gang_folders = [replica_folders_of(peer) for peer in peers]
        output = (output or _new_output_folder(job_id)).absolute()
        for replica_folders in gang_folders:
            replica_folders.lend("output", output)
            replica_folders.lend("home-cache", cache_folder() / "job-cache")
            replica_folders.lend(AIM_VOLUME, folder / AIM_VOLUME)
        outcome = execute_locally(gang_folders)
        keep_workdirs(gang_folders, output)
        keep_repo(folder / AIM_VOLUME, output, job_id)
        return job_id, output, outcome
    except OSError as error:
        raise BadInputError(f"Cannot use {error.filename or 'a file'}: {error.strerror}.") from None
    finally:
        remove_tree(folder)


def _refuse_what_needs_a_server(spec: JobSpec) -> None:
    needs = [(name, getattr(spec, name), key.refused_locally) for name, key in JOB_KEYS.items() if key.refused_locally]
    # Code and datasets need a server unless they are local paths.
    needs.append(("code", spec.code and not isinstance(spec.code, str), "Fetch it yourself, and add --set code=DIR."))
    for channel, source in spec.datasets.items():
        # --set merges by key, so it cannot turn one kind of mapping into another.
        mend = f"add --set datasets.{channel}.path=DIR" if isinstance(source, str) else "write {path: DIR} instead"
        needs.append((f"datasets.{channel}", not isinstance(source, PathSource), f"Download it, and {mend}."))
    for field, is_used, mend in needs:
        if is_used:
            raise BadInputError.at(field, f"A local run has no server to find this on. {mend}")


def _peers(spec: JobSpec) -> list[Peer]:
    """What the job leaves out is an equal part of the machine. Replicas share devices if there are too few."""
    machine, roles = this_machine(), roles_of(spec)
    count = sum(role.replicas for role in roles)
    turns = {"gpu": itertools.cycle(range(machine.gpu)), "npu": itertools.cycle(range(machine.npu))}
    for kind in turns:
        asked, present = sum(role.replicas * getattr(role.resources, kind) for role in roles), getattr(machine, kind)
        if asked > present:
            say(f"The job asks for {asked:g} {kind.upper()}; this machine has {present}.")

    def allocation(asked: Resources) -> Allocation:
        return Allocation(
            cpu=asked.cpu or max(1, machine.cpu / count),
            memory=asked.memory_bytes or machine.memory,
            gpus=sorted(itertools.islice(turns["gpu"], min(math.ceil(asked.gpu), machine.gpu))),
            npus=sorted(itertools.islice(turns["npu"], min(math.ceil(asked.npu), machine.npu))),
            share=min(asked.gpu or asked.npu or 1, 1),
        )

    return [
        Peer(role=role.name, index=index, node="local", allocation=allocation(role.resources))
        for role in roles
        for index in range(role.replicas)
    ]


def _sandbox() -> Sandbox | None:
    try:
        return find_sandbox(as_this_user=True) if sys.platform == "linux" else None
    except SandboxUnavailableError:
        say("There is no sandbox here, so the job runs in ordinary folders: use $TRAINSHED_OUTPUT_DIR, not /output.")
        return None


def _new_output_folder(job_id: str) -> Path:
    _OUTPUTS.mkdir(exist_ok=True)
    (_OUTPUTS / ".gitignore").write_text("*\n")  # or `code: .` would pick up earlier runs
    return _OUTPUTS / job_id
