"""Starts a Ray node whose processes die with the calling thread.

`ray start` cannot do this: it refuses to join a cluster that keeps to loopback, and it always starts the API server
that probes cloud metadata addresses.
"""

import math
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from unittest import mock

from ray._private import services
from ray._private.node import Node
from ray._private.parameter import RayParams
from ray.experimental import internal_kv

from trainshed_proto.launch import NODE_LABEL, NodeCapacity

_SMALLEST_OBJECT_STORE = 80 * 2**20  # jobs put nothing in it
# A raylet insists on two agents, so it gets two processes that only wait for it to end. -1 stands for no port.
_STAND_IN = '/bin/sh -c "exec tail --pid=$PPID -f /dev/null"'
_AGENTS_PORTS = ("metrics_agent", "metrics_export", "dashboard_agent_listen", "runtime_env_agent")
_NO_AGENTS = [
    *(f"--{agent}_agent_command={_STAND_IN}" for agent in ("dashboard", "runtime_env")),
    *(f"--{port}_port=-1" for port in _AGENTS_PORTS),
]
_start_process = services.start_ray_process


def _start_without_agents(command: list[str], kind: str, **options: Any) -> Any:
    return _start_process([*command, *_NO_AGENTS] if kind == "raylet" else command, kind, **options)


class RayNode(Node):
    def __init__(self, address: str, temp_dir: Path, *, agents: bool = False, **options: Any) -> None:
        """Trainshed has no use for Ray's agents, and on a busy machine a raylet gives up before they have started."""
        options = {"num_cpus": 0, "num_gpus": 0, **options}
        parameters = RayParams(
            node_ip_address=address,
            temp_dir=str(temp_dir),
            object_store_memory=_SMALLEST_OBJECT_STORE,
            include_dashboard=False,
            include_log_monitor=False,  # type: ignore[arg-type]
            no_monitor=True,
            node_manager_port=0,
            min_worker_port=0,
            max_worker_port=0,
            **options,
        )
        with (
            # Where the dashboard's packages happen to be installed, its agent would open a port without a credential.
            mock.patch("ray._private.utils.get_dashboard_dependency_error", ImportError),
            mock.patch.object(services, "start_ray_process", _start_process if agents else _start_without_agents),
        ):
            super().__init__(parameters, head="gcs_address" not in options, shutdown_at_exit=False)
        # Nothing asks this client again, and its threads would keep waking an idle machine.
        self._gcs_client = None
        internal_kv._internal_kv_reset()  # type: ignore[no-untyped-call]

    def start_api_server(self, **_: Any) -> None:
        self._webui_url = ""

    def _prepare_socket_file(self, socket_path: str, default_prefix: str) -> Any:
        """Nodes that start together would each take the same first free name."""
        return super()._prepare_socket_file(socket_path, secrets.token_hex(4))

    def first_dead_process(self) -> str | None:
        return next((name for name, _ in self.dead_processes()), None)  # type: ignore[no-untyped-call]


def start_head(address: str, port: int, temp_dir: Path) -> RayNode:
    """It runs no job."""
    return RayNode(address, temp_dir, gcs_server_port=port)


def start_foothold(head: str, address: str, temp_dir: Path) -> RayNode:
    """It runs no job either. A driver can reach a cluster only through a node on its own machine."""
    return RayNode(address, temp_dir, gcs_address=head, webui="")


def start_worker(
    head: str, capacity: NodeCapacity, temp_dir: Path, labels: Mapping[str, str], *, shared: bool = False
) -> RayNode:
    """`shared` says that the cluster has other users, whose tasks may need runtime environments."""
    return RayNode(
        capacity.address,
        temp_dir,
        agents=shared,
        gcs_address=head,
        webui="",
        labels={NODE_LABEL: capacity.name, **labels},
        num_cpus=math.ceil(capacity.cpu),
        num_gpus=capacity.gpu,
        resources={"NPU": capacity.npu},
        memory=capacity.memory,
    )
