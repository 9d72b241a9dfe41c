"""Runs Ray's head or a node in a process of its own, which inherits no credential. Only Ctrl-C ends a node's jobs."""

import signal
import subprocess
import sys
import time
from functools import partial

from trainshed.cli.output import say
from trainshed_deploy.machines.membership import Offer
from trainshed_deploy.machines.serve import configure
from trainshed_deploy.programs.sandbox_trial import NO_SANDBOX_WARNING
from trainshed_deploy.serving.ray_settings import MemberSettings, NodeSettings
from trainshed_deploy.stack.child import Child
from trainshed_deploy.stack.home import Home
from trainshed_deploy.stack.process_list import ProcessList
from trainshed_deploy.stack.replicas import Replicas
from trainshed_proto.errors import TrainshedError
from trainshed_proto.units import counted
from trainshed_runner.config import NODE_CONFIG_VARIABLE
from trainshed_runner.ray_cluster.settings import head_variables, keep_token, ray_variables
from trainshed_runner.ray_cluster.tls import certify
from trainshed_shared.folders import write_private
from trainshed_shared.network import split_address
from trainshed_shared.process_marks import ProcessMark
from trainshed_shared.processes import signal_when_parent_dies

_RETRY_SECONDS = 2


def serve(home: Home, settings: MemberSettings) -> None:
    """Until it fails, or a signal's handler raises."""
    home.create()
    with home.exclusively():
        variables = _equip(home, settings)
        try:
            status = _run_ray(home, settings, variables)
            while home.replicas().owners():  # in a container, the jobs would end with this process
                say(f"Ray exited with status {status}. It is started again, and the jobs run on.")
                time.sleep(_RETRY_SECONDS)
                status = _run_ray(home, settings, variables)
        except KeyboardInterrupt:
            _end_jobs(home.replicas())
            raise
    raise TrainshedError(f"Ray exited with status {status}. Start it again.")


def _run_ray(home: Home, settings: MemberSettings, variables: dict[str, str]) -> int:
    process_list = ProcessList.begin(home)
    arguments = [settings.ray_address, settings.node_address or "", str(process_list.temp_dir)]
    child = Child("ray", [sys.executable, "-P", "-m", "trainshed_deploy.serving.ray_member", *arguments], variables)
    try:
        process = subprocess.Popen(
            child.argv,
            env=child.environment,
            cwd=home.path,
            stdin=subprocess.DEVNULL,
            start_new_session=True,
            preexec_fn=partial(signal_when_parent_dies, signal.SIGKILL),
        )
        process_list.children = {child.name: ProcessMark.of(process.pid)}
        process_list.write(home)
        return process.wait()
    finally:
        process_list.clear_away(home)


def _end_jobs(replicas: Replicas) -> None:
    try:
        if jobs := replicas.job_ids():
            say(f"Waiting for {counted(len(jobs), 'job')} to stop. Ctrl-C again does not wait.")
        replicas.stop()
    finally:
        replicas.kill()


def _equip(home: Home, settings: MemberSettings) -> dict[str, str]:
    variables, token = ray_variables(home.ray), settings.ray_token.get_secret_value()
    keep_token(home.ray, token)
    head, _ = split_address(settings.ray_address)
    if settings.ray_tls:
        variables |= certify(home.ray, token, *([] if isinstance(settings, NodeSettings) else [head]))
    if not isinstance(settings, NodeSettings):
        return variables | head_variables(home.path / "gcs")
    if not settings.node_sandbox:
        say(NO_SANDBOX_WARNING)
    offer = Offer(
        name=settings.node_name,
        declared=settings.node_offer,
        sandbox=settings.node_sandbox,
        cache_bytes=settings.node_cache_size,
    )
    config = configure(home, offer, command=None)
    write_private(file := home.run / "node-config.json", config.model_dump_json())
    return variables | {NODE_CONFIG_VARIABLE: str(file)}
