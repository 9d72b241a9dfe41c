"""TensorFlow: `TF_CONFIG`, for parameter servers and for mirrored workers."""

import json
from collections.abc import Collection
from pathlib import PurePosixPath

from trainshed_launch.frameworks.framework import Count, Framework
from trainshed_launch.frameworks.processes import check_one_process, replicas_in
from trainshed_launch.launch_spec import LaunchSpec
from trainshed_proto.errors import BadInputError
from trainshed_proto.launch import Launch
from trainshed_proto.spec import JobSpec


def _arrange(launch: Launch, launch_spec: LaunchSpec, root: PurePosixPath) -> LaunchSpec:
    cluster: dict[str, list[str]] = {}
    for peer in launch.peers:
        if peer.role != "evaluator":  # it starts no server, and the others would wait for one
            cluster.setdefault(peer.role, []).append(f"{peer.endpoint.address}:{peer.endpoint.port()}")
    task = {"type": launch.replica.role, "index": launch.replica.index}
    return launch_spec.with_variables(
        {
            "TF_CONFIG": json.dumps({"cluster": cluster, "task": task, "environment": "cloud"}),
            "TF_NUM_INTRAOP_THREADS": max(1, round(launch.allocation.cpu)),
            # gRPC would reach its peers through the node's proxy.
            "no_grpc_proxy": ",".join(dict.fromkeys(["localhost", *(peer.endpoint.address for peer in launch.peers)])),
        }
    )


def _decides(role: str, index: int, roles: Collection[str]) -> bool:
    # Under ParameterServerStrategy the chief drives the workers, which never exit.
    return role == "chief" or (role == "worker" and not {"chief", "ps"} <= set(roles))


def _check(spec: JobSpec) -> None:
    if not replicas_in(spec, "chief") + replicas_in(spec, "worker"):
        raise BadInputError.at("roles", "No role here trains. Add `worker: {replicas: 1}`, or a chief.")
    check_one_process(spec, "One TensorFlow process drives all of a replica's devices.")


TENSORFLOW = Framework(
    roles={"chief": Count(0, 1), "worker": Count(), "ps": Count(), "evaluator": Count(0, 1)},
    arrange=_arrange,
    decides=_decides,
    check=_check,
)
