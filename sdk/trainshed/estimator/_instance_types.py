"""What an instance type, a count and `distributions` come to in a job file."""

import json
import re
from collections.abc import Mapping
from typing import Any

from trainshed_proto.documents import Document

LOCAL_TYPES: dict[str | None, Document] = {"local": {}, "local_gpu": {"gpu": 1}}


def usual_resources(instance_type: str) -> Document | None:
    """TI's names spell their size. GPUs come with their share of a node's CPUs and memory."""
    if found := re.fullmatch(r"(?i)TI\.\w+\.(\d+)core(\d+)g", instance_type):
        return {"cpu": int(found[1]), "memory": f"{found[2]}Gi"}
    if found := re.fullmatch(r"(?i)TI\.\w+\.\w+\.(\d+)x\w+", instance_type):
        return {"gpu": int(found[1])}
    return None


def distribute(framework: str, hosts: int, distributions: Mapping[str, Mapping[str, Any]]) -> Document:
    """On TI a parameter server shares each worker's host. Here it is a replica of its own, without devices."""
    enabled = [kind for kind, options in distributions.items() if options.get("enabled")]
    if len(enabled) > 1:
        raise ValueError("`distributions` enables both mpi and parameter_server. Keep one.")
    if enabled == ["mpi"]:
        return {"framework": "mpi", "replicas": hosts, **_mpi_keys(distributions["mpi"])}
    if hosts == 1:
        return {}
    if not enabled:
        return {"framework": "pytorch" if framework == "pytorch" else "custom", "replicas": hosts}
    servers = {"replicas": hosts, "resources": {}}
    if framework == "mxnet":
        roles = {"scheduler": servers | {"replicas": 1}, "server": servers, "worker": {"replicas": hosts}}
    else:
        roles = {"chief": {"replicas": 1}, "worker": {"replicas": hosts - 1}, "ps": servers}
    return {"framework": framework, "roles": roles}


def _mpi_keys(options: Mapping[str, Any]) -> Document:
    words = options.get("custom_mpi_options") or ""
    debug = re.search(r"--NCCL_DEBUG[ =]+(\w+)", words)  # TI's own option, which mpirun would refuse
    return {
        "processes_per_replica": options.get("processes_per_host") or 1,
        "hyperparameters": as_json({"ti_mpi_custom_mpi_options": words.replace(debug[0], "") if debug else words}),
        "env": {"NCCL_DEBUG": debug[1]} if debug else {},
    }


def as_json(hyperparameters: Mapping[str, Any]) -> dict[str, str]:
    """The layout decodes each value, so that `"007"` stays a text and `7` a number."""
    return {str(name): json.dumps(value, ensure_ascii=False, default=_plain) for name, value in hyperparameters.items()}


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)  # NumPy's numbers, and paths
