"""A Ray cluster of the job's own. The head runs the command once every worker has joined."""

import hmac
import json
import math
from dataclasses import replace
from pathlib import PurePosixPath

from trainshed_launch.frameworks.framework import Count, Framework
from trainshed_launch.frameworks.processes import check_one_process
from trainshed_launch.frameworks.programs import source_of
from trainshed_launch.launch_spec import TOOLS, LaunchSpec
from trainshed_proto.launch import Launch
from trainshed_proto.limits import MIB

# They follow port 0, which is the script's own. Ray's task processes take whichever ports the system has free.
_PORTS = (
    "gcs_server_port",
    "node_manager_port",
    "object_manager_port",
    "runtime_env_agent_port",
    "metrics_agent_port",
    "metrics_export_port",
    "dashboard_agent_listen_port",
    "dashboard_port",
)
_GCS_PORT, _UNUSED_PORT = 1, len(_PORTS) + 1
_OBJECT_STORE_SHARE, _SMALLEST_OBJECT_STORE = 0.3, 80 * MIB  # Ray's own figures


def _arrange(launch: Launch, launch_spec: LaunchSpec, root: PurePosixPath) -> LaunchSpec:
    folder, head = root / TOOLS / "ray", launch.peers[0].endpoint
    address = f"{head.address}:{head.port(_GCS_PORT)}"
    settings = {"head": launch.rank == 0, "nodes": len(launch.peers), "parameters": _node_parameters(launch, address)}
    launch_spec = launch_spec.with_files(
        {
            folder / "ray_host.py": source_of("ray_host.py"),
            folder / "settings.json": json.dumps(settings),
            folder / "token": hmac.new(launch.gang_secret.encode(), b"ray", "sha256").hexdigest(),
        }
    ).with_variables(
        {
            "RAY_ADDRESS": address,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN_PATH": folder / "token",
            # These keep Ray from reporting to outside hosts, and from probing one to learn its own address.
            "RAY_USAGE_STATS_ENABLED": 0,
            "RAY_USAGE_STATS_REPORT_URL": f"http://127.0.0.1:{launch.me.endpoint.port(_UNUSED_PORT)}",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": 0,
            "RAY_memory_monitor_refresh_ms": 0,  # it would measure the whole node
            "RAY_worker_niceness": 0,
            "RAY_COLOR_PREFIX": 0,
            # Nothing collects Ray's own metrics, and their server would take no token.
            "RAY_enable_metrics_collection": 0,
        }
    )
    return replace(launch_spec, launcher=["python3", str(folder / "ray_host.py")])


def _node_parameters(launch: Launch, head_address: str) -> dict[str, object]:
    """Ray would count the whole node's resources."""
    given, here = launch.allocation, launch.me.endpoint
    object_store = max(int(given.memory * _OBJECT_STORE_SHARE), _SMALLEST_OBJECT_STORE)
    return {
        **{name: here.port(number) for number, name in enumerate(_PORTS, start=_GCS_PORT)},
        **({"gcs_address": head_address, "webui": ""} if launch.rank else {}),
        "node_ip_address": here.address,
        "node_name": launch.replica.name,
        "num_cpus": math.ceil(given.cpu),
        "num_gpus": len(given.gpus),
        "resources": {"NPU": len(given.npus)} if given.npus else {},
        "memory": max(given.memory - object_store, 0),
        "object_store_memory": object_store,
        "min_worker_port": 0,
        "max_worker_port": 0,
        "dashboard_host": here.address,
        "no_monitor": True,
    }


RAY = Framework(
    roles={"head": Count(1, 1), "worker": Count()},
    arrange=_arrange,
    decides=lambda role, index, roles: role == "head",
    ports=lambda spec: _UNUSED_PORT + 1,
    check=lambda spec: check_one_process(spec, "Ray starts a replica's processes itself."),
)
