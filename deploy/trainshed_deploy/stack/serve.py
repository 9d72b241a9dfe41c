"""Runs a stack in this process: `python -m trainshed_deploy.stack.serve HOME OPTIONS` when detached."""

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from trainshed_deploy.programs.catalogue import MINIO, NATS, POSTGRES, cache_folder
from trainshed_deploy.quick_imports import load_common_code
from trainshed_deploy.stack import servers
from trainshed_deploy.stack.child import Child
from trainshed_deploy.stack.home import Home, StackConfig
from trainshed_deploy.stack.options import StackOptions
from trainshed_deploy.stack.postgres import postgres
from trainshed_deploy.stack.process_list import ProcessList
from trainshed_deploy.stack.ray_cluster import HEAD, RayCluster
from trainshed_deploy.stack.rotation import AccessKeeper
from trainshed_deploy.stack.services import services
from trainshed_deploy.stack.supervisor import Supervisor, report
from trainshed_deploy.stack.viewers import viz_settings
from trainshed_deploy.stack.wind_down import wind_down
from trainshed_proto.errors import TrainshedError
from trainshed_runner.config import NodeConfig
from trainshed_runner.core.host import Gateway, network_variables
from trainshed_shared.folders import write_private
from trainshed_shared.network import LOOPBACK

_API = ("scheduler", "registry")  # the gateway is ready only once all services are
_FIRST = ("postgres", "nats", "minio", "gateway", *_API)


def serve(home: Home, options: StackOptions, on_ready: Callable[[], None]) -> None:
    with home.exclusively():
        process_list = ProcessList.begin(home)
        config = home.configure(options.port, options.listen, options.tls)
        write_private(home.path / "prometheus.token", config.passwords["prometheus"])
        nodes = [
            NodeConfig(
                capacity=capacity.model_copy(update={"address": options.listen}),
                folder=home.node(capacity.name),
                sandbox=options.sandbox,
                cache_bytes=options.cache_bytes,
                shared_cache=cache_folder(),
                network_variables=network_variables(),
                gateways=[f"{host}:{config.ports['gateway']}" for host in (LOOPBACK, config.listen)],
                gateway=Gateway(
                    url=config.public_url("gateway"),
                    authorities=config.tls.authorities.read_text() if config.tls else None,
                ),
            )
            for capacity in options.nodes
        ]
        viz = viz_settings(home, options.sandbox)

        def children_for(config: StackConfig) -> list[Child]:
            ray = RayCluster(home, config, process_list.temp_dir)
            ray.begin_afresh()
            children = [
                ray.head(),
                postgres(home, config, POSTGRES.obtain(report)),
                servers.nats(home, config, NATS.obtain(report)),
                servers.minio(home, config, MINIO.obtain(report)),
                *map(ray.worker, nodes),
                *services(home, config, ray, {node.capacity.name: node.folder for node in nodes}, viz),
            ]
            return [replace(each, yields_to=_comes_after(each.name)) for each in children]

        keeper = AccessKeeper(home, config, children_for)
        supervisor = Supervisor(home, children_for(config), process_list)
        supervisor.run(on_ready, wind_down(config), keeper.tend, meanwhile=load_common_code)


def _comes_after(name: str) -> tuple[str, ...]:
    """The API comes first. Then Ray's head, where the longest chain begins, leaves a core for the first requests."""
    return () if name in _FIRST else _API if name == HEAD else (HEAD,)


if __name__ == "__main__":
    try:
        serve(Home(Path(sys.argv[1])), StackOptions.model_validate_json(sys.argv[2]), lambda: None)
    except TrainshedError as error:
        sys.exit(error.detail)
