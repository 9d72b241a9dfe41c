"""The Aim repos that a job's replicas wrote. They are users' files: open them only in a sandbox."""

import contextlib

from trainshed_proto.errors import NotFoundError
from trainshed_proto.files import Artifact
from trainshed_proto.jobs import Job
from trainshed_proto.launch import ReplicaId
from trainshed_shared.store import BlobStore


def repo_prefix(replica: ReplicaId) -> str:
    return f"{replica.prefix}/aim"


def latest_key(replica: ReplicaId) -> str:
    """The object that holds the `Artifact` of the last snapshot of the folder around `.aim`."""
    return f"{repo_prefix(replica)}/latest"


def stored_repos(store: BlobStore, job: Job) -> dict[str, Artifact]:
    """By the replica's key, oldest attempt first. A replica that made no run has none."""
    repos = {}
    for attempt in job.attempts:
        for each in attempt.replicas:
            replica = ReplicaId(job_id=job.id, attempt=attempt.number, role=each.role, index=each.index)
            with contextlib.suppress(NotFoundError):
                repos[replica.key] = Artifact.model_validate_json(store.get(latest_key(replica)))
    return repos
