"""What `trainshed up` and `trainshed restart` both start: the services, the leader and the bridge."""

import os
import sys
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from trainshed_deploy.stack.child import Child
from trainshed_deploy.stack.home import Home, StackConfig
from trainshed_deploy.stack.options import StackOptions
from trainshed_deploy.stack.ray_cluster import RayCluster
from trainshed_deploy.stack.services import services
from trainshed_deploy.stack.viewers import viz_settings
from trainshed_runner.core.host import network_variables
from trainshed_shared.folders import write_private

_REMEMBERED = ("TRAINSHED_", "OTEL_", "FORWARDED_ALLOW_IPS")


class Invocation(BaseModel):
    """`run/invocation.json`: how the running stack was started. A later version reads it."""

    options: StackOptions
    variables: dict[str, str]
    engine: str

    @classmethod
    def of_this_process(cls, options: StackOptions) -> Self:
        ours = {name: value for name, value in os.environ.items() if name.startswith(_REMEMBERED)}
        engine = f"Ray {version('ray')} on Python {sys.version_info.major}.{sys.version_info.minor}"
        return cls(options=options, variables=ours | network_variables(), engine=engine)

    @classmethod
    def read(cls, home: Home) -> Self:
        return cls.model_validate_json(_file(home).read_bytes())

    def write(self, home: Home) -> None:
        write_private(_file(home), self.model_dump_json())


def own_processes(home: Home, config: StackConfig, options: StackOptions, ray: RayCluster) -> list[Child]:
    nodes = {node.name: home.node(node.name) for node in options.nodes}
    children = services(config, ray, nodes, viz_settings(home, options.sandbox))
    telemetry = {name: value for name, value in os.environ.items() if name.startswith("OTEL_") and value}
    telemetry["TRAINSHED_PROMETHEUS_TOKEN"] = config.passwords["prometheus"]
    return [replace(child, env={**child.env, **telemetry}) for child in children]


def _file(home: Home) -> Path:
    return home.run / "invocation.json"
