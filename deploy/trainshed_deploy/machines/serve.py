"""Runs a joined node in this process: `python -m trainshed_deploy.machines.serve FOLDER` when detached."""

import sys
from pathlib import Path

from trainshed._login import saved_login_file
from trainshed_deploy.machines.membership import Membership, Offer
from trainshed_deploy.programs.catalogue import cache_folder
from trainshed_deploy.programs.sandbox_trial import require_sandbox
from trainshed_deploy.stack.adoption import unfinished_in
from trainshed_deploy.stack.child import Child, WindDown
from trainshed_deploy.stack.forks import python
from trainshed_deploy.stack.home import Home
from trainshed_deploy.stack.process_list import ProcessList
from trainshed_deploy.stack.replicas import jobs_of
from trainshed_deploy.stack.supervisor import Supervisor
from trainshed_proto.errors import TrainshedError
from trainshed_runner.config import NODE_CONFIG_VARIABLE, NodeConfig
from trainshed_runner.core.devices.hardware import Hardware
from trainshed_runner.core.host import Gateway, network_variables
from trainshed_runner.ray_cluster.settings import ray_variables
from trainshed_shared.folders import write_private
from trainshed_shared.network import split_address


def configure(home: Home, offer: Offer, command: str | None = "node join") -> NodeConfig:
    """Afresh at each start, since the hardware may have changed. `command` is the one that offers --no-sandbox."""
    hardware = Hardware.detect()
    return NodeConfig(
        capacity=offer.capacity(home, hardware),
        hardware=hardware,
        folder=home.jobs,
        sandbox=require_sandbox([home.path, saved_login_file().parent], command) if offer.sandbox else None,
        cache_bytes=offer.cache_bytes,
        shared_cache=cache_folder(),
        network_variables=network_variables(),
        gateways=["{}:{}".format(*split_address(offer.url))] if isinstance(offer, Membership) else [],
        gateway=Gateway(url=offer.url, authorities=offer.authorities) if isinstance(offer, Membership) else None,
    )


def serve(home: Home) -> None:
    membership = Membership.load(home)
    with home.exclusively():
        write_private(file := home.run / "node-config.json", configure(home, membership).model_dump_json())
        process_list = ProcessList.begin(home)
        command = python("trainshed_deploy.machines.agent", str(home.path), str(process_list.temp_dir))
        agent = Child("node", command, ray_variables(home.ray) | {NODE_CONFIG_VARIABLE: str(file)})
        shutdown = Child("shutdown", python("trainshed_deploy.machines.shutdown", str(home.path)))
        wind_down = WindDown(lambda: len(jobs_of(unfinished_in(home.jobs))), shutdown)
        Supervisor(home, [agent], process_list).run(lambda: None, wind_down)


if __name__ == "__main__":
    try:
        serve(Home(Path(sys.argv[1])))
    except TrainshedError as error:
        sys.exit(error.detail)
