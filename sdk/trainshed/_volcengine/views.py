"""Jobs, as `volc` prints them."""

from datetime import UTC, datetime

from trainshed._volcengine.export import framework_name, role_specs
from trainshed_proto.documents import Document
from trainshed_proto.jobs import Job, JobState

STATUSES = {
    JobState.QUEUED: "Queue",
    JobState.SUSPENDED: "Queue",
    JobState.STARTING: "Staging",
    JobState.RUNNING: "Running",
    JobState.STOPPING: "Killing",
    JobState.SUCCEEDED: "Success",
    JobState.FAILED: "Failed",
    JobState.STOPPED: "Killed",
}


def task_fields(job: Job) -> Document:
    spec = job.spec
    return {
        "JobId": job.id,
        "JobName": job.name,
        "Id": job.id,
        "Name": job.name,
        "Status": STATUSES[job.state],
        "Reason": job.reason or "",
        "ExitCode": job.exit_code or 0,
        "Creator": job.owner,
        "Description": spec["description"],
        "Tags": spec["tags"],
        "ResourceQueueId": job.queue,
        "Priority": job.priority,
        "Preemptible": spec["preemptible"],
        "Framework": framework_name(spec),
        "Entrypoint": spec["command"],
        "TaskRoleSpecs": [role | {"ResourceSpecId": role["Flavor"]} for role in role_specs(spec)],
        "CreateTime": _time(job.created_at),
        "LaunchTime": _time(job.started_at),
        "FinishTime": _time(job.finished_at),
        "Start": _time(job.created_at),
        "End": _time(job.finished_at),
        "Elapsed": max(0, round(((job.finished_at or datetime.now(UTC)) - job.created_at).total_seconds())),
    }


def instance_fields(job: Job) -> list[Document]:
    """The replicas of the job's latest attempt, as `volc` lists instances."""
    return [
        {
            "InstanceId": f"{job.id}-{replica.name}",
            "Name": f"{job.id}-{replica.name}",
            "RoleName": replica.role,
            "RoleIndex": replica.index,
            "Status": STATUSES[job.state],
            "ExitCode": replica.exit_code or 0,
            "Node": replica.node,
            "LaunchTime": _time(attempt.started_at),
            "FinishTime": _time(attempt.finished_at),
        }
        for attempt in job.attempts[-1:]
        for replica in attempt.replicas
    ]


def _time(time: datetime | None) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}" if time else ""
