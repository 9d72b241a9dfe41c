"""A job's roles as the planner takes them, and as they are stored beside the job."""

import json
from functools import lru_cache
from typing import Any

from trainshed_launch.roles import roles_of
from trainshed_proto.queues import QueueSettings
from trainshed_proto.resources import Resources
from trainshed_proto.spec import JobSpec
from trainshed_scheduler.planner.request import Gang, Request, gang_of


def stored_gang(spec: JobSpec) -> dict[str, Any]:
    roles = [
        {"replicas": role.replicas, "resources": role.resources.model_dump(mode="json", exclude_defaults=True)}
        for role in roles_of(spec)
    ]
    return {"roles": roles}


def read_gang(stored: str, queue: QueueSettings) -> Gang:
    """From JSON text, since thousands of waiting jobs have only a few shapes between them."""
    return _read(stored, None if queue.clusters is None else tuple(queue.clusters))


def gang_in(spec: JobSpec, queue: QueueSettings) -> Gang:
    return read_gang(json.dumps(stored_gang(spec)), queue)


@lru_cache(maxsize=4096)
def _read(stored: str, clusters: tuple[str, ...] | None) -> Gang:
    roles = json.loads(stored)["roles"]
    gang = gang_of(*((Request.of(Resources(**role["resources"])), role["replicas"]) for role in roles))
    return gang if clusters is None else gang.in_clusters(*clusters)
