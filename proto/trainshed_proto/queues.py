"""Queues, and what they say about waiting jobs and about use."""

from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from trainshed_proto.actions import WithActions
from trainshed_proto.base import BaseModel
from trainshed_proto.fields import Description, Duration, JobKind, Name, Strict
from trainshed_proto.jobs import Job
from trainshed_proto.limits import GIB, LOG_BYTES, PROCESSES, USAGE_HALF_LIFE
from trainshed_proto.maintenance import MaintenanceWindow
from trainshed_proto.networks import Opening
from trainshed_proto.quotas import Quota, amounts_of
from trainshed_proto.resources import Size
from trainshed_proto.sentences import WithReason, sentences_field
from trainshed_proto.units import parse_duration

Priority = Annotated[int, Field(ge=1, le=9)]
Users = Annotated[list[Name], Field(max_length=5000)]
DeviceCap = Annotated[float, Field(ge=0, le=10**7)]


class Priorities(Strict):
    default: Priority = 4
    permitted: list[Priority] = Field(list(range(1, 10)), min_length=1, max_length=9)

    @model_validator(mode="after")
    def _permits_its_default(self) -> Self:
        if self.default not in self.permitted:
            raise ValueError(f"The default priority, {self.default}, is not permitted. Give a `default` that is.")
        return self


def _a_half_life(text: str) -> str:
    if not 1 <= parse_duration(text) <= parse_duration("365d"):
        raise ValueError("Give a half-life from 1s to 365d.")
    return text


class QueueSettings(Strict):
    description: Description = Field("", description="What it is for.")
    members: Users | None = Field(None, description="Null if the queue is open to every user.")
    admins: Users = Field([], description="They may use the queue, pause it, and reorder its jobs.")
    quota: Quota = Field({}, description="Of cpu, memory, disk, gpu, npu, and types such as gpu.a100. Else no limit.")
    clusters: Annotated[list[Name], Field(min_length=1, max_length=100)] | None = Field(
        None, description="Where its jobs may run. Null is every cluster."
    )
    lends: bool = Field(True, description="Whether other queues' preemptible jobs may borrow its idle quota.")
    gpus_per_user: DeviceCap | None = Field(None, description="The most GPUs that one user holds in it.")
    npus_per_user: DeviceCap | None = Field(None, description="The same for NPUs.")
    max_runtime: Duration | None = Field(None, description="The smaller of this and a job's holds. Zero is none.")
    max_suspension: Duration = Field("24h", description="A job suspended for longer is requeued. Zero is no bound.")
    max_stop_grace: Duration = Field("15m", description="The smaller of this and a job's `stop_grace` holds.")
    max_processes: int = Field(PROCESSES, ge=64, le=2**22, description="For each replica, with their threads.")
    max_log_size: Size = Field(f"{LOG_BYTES // GIB}Gi", description="Past it, a replica's log drops its middle.")
    max_device_idle: Duration | None = Field(
        None, description="A job whose devices have all been idle this long is stopped, after a warning."
    )
    max_workspace_idle: Duration | None = Field(
        None, description="An idle workspace is then stopped. Else 2h for one that holds devices. Zero is no bound."
    )
    max_workspace_age: Duration | None = Field(None, description="A workspace is stopped once it has run this long.")
    workspaces_per_user: int | None = Field(None, ge=0, le=10_000, description="How many each user may have started.")
    host_network: Literal["for_devices", "permitted", "forbidden"] = Field(
        "for_devices",
        description="Who gets the nodes' network: jobs with devices on several nodes, also those that ask, or none.",
    )
    open_addresses: list[Opening] = Field(
        [], max_length=100, description="What its jobs reach although a private network closes it, as HOST[:PORT]."
    )
    priorities: dict[JobKind, Priorities] = Field(
        {}, description="For each kind of job, like `{training: {default: 2, permitted: [2, 4]}}`. Else 4, of 1 to 9."
    )
    high_priority_from: Priority | None = Field(
        None, description="Only `high_priority_users` and `admins` may ask for this priority or a higher one."
    )
    high_priority_users: Users = Field([], description="Who may ask for those priorities.")
    preempts: bool = Field(False, description="Whether a job preempts the queue's preemptible ones of lower priority.")
    order: Literal["age", "fair"] = Field(
        "age", description="Within a priority: the oldest first, or light users and small, short jobs first."
    )
    usage_half_life: Annotated[Duration, AfterValidator(_a_half_life)] = Field(
        USAGE_HALF_LIFE, description="In a fair queue, device time counts half as much once it is this old."
    )
    paused: bool = Field(False, description="A paused queue takes jobs, and starts none.")

    @property
    def quota_amounts(self) -> dict[str, float]:
        return amounts_of(self.quota)

    @property
    def per_user(self) -> dict[str, float]:
        caps = {"gpu": self.gpus_per_user, "npu": self.npus_per_user}
        return {device: cap for device, cap in caps.items() if cap is not None}


class QueueChange(QueueSettings):
    members: Users | None = Field(None, description="An empty list or null removes them all, and opens nothing.")
    everyone: bool | None = Field(
        None, description="True opens the queue to every user, with all its jobs that have `visibility: queue`."
    )


class NewQueue(QueueSettings):
    name: Name


class Queue(WithActions):
    name: str
    description: str
    members: list[str] | None
    admins: list[str]
    quota: dict[str, float] = Field(description="Memory and disk are in bytes, here and in `used`.")
    clusters: list[str] | None
    lends: bool
    gpus_per_user: float | None
    npus_per_user: float | None
    max_runtime: str | None
    max_suspension: str
    max_stop_grace: str
    max_processes: int
    max_log_size: str
    max_device_idle: str | None = None
    max_workspace_idle: str | None = None
    max_workspace_age: str | None = None
    workspaces_per_user: int | None = None
    host_network: str = "for_devices"
    open_addresses: list[str] = []
    priorities: dict[str, dict[str, Any]]
    high_priority_from: int | None = None
    high_priority_users: list[str] = []
    preempts: bool = False
    order: str = "age"
    usage_half_life: str = USAGE_HALF_LIFE
    paused: bool
    used: dict[str, float] = Field(description="What its jobs hold. Any part above the quota is borrowed.")
    waiting: int


class PlaceInLine(BaseModel):
    position: int = Field(description="From 1.")
    priority: int
    reserved: bool = Field(description="By an administrator, or because it has preempted others.")
    job: Job | None = Field(description="Null if the caller may not see it.")


class NewPriority(Strict):
    priority: Priority


class FairClaim(BaseModel):
    """claim = (1 + waited_hours) ** 1.25 / (devices * expected_hours) / (1 + recent_device_hours) / turn"""

    claim: float = Field(description="Within a priority, the strongest goes first.")
    waited_hours: float
    devices: float = Field(description="At most 8 count. Of a job that has none, 8 CPUs count as one.")
    expected_hours: float = Field(description="Its `max_runtime`, or else what similar jobs took.")
    recent_device_hours: float = Field(description="Its owner's in this queue, after decay.")
    turn: int = Field(description="Its place among its owner's waiting jobs of this priority, from 1.")
    overdue: bool = Field(
        description="It has over 8 devices and has waited 96 hours, so the first quotient is the best in its line."
    )
    claim_ahead: float | None = Field(description="That of the job just ahead of it, if that has the same priority.")


class Explanation(WithReason):
    """Why a job waits. For one that does not, only `reason` is set."""

    reason: str
    position: int | None = Field(None, description="Among the waiting jobs of its queue, from 1.")
    ahead_in_other_queues: int = Field(0, description="How many waiting jobs of other queues are tried before it.")
    waits_for: list[str] = Field([], description="The jobs in its way that the caller may see.")
    waits_for_hidden: int = Field(0, description="How many more there are.")
    estimated_start: datetime | None = Field(None, description="If no other job arrives.")
    estimated_from: Literal["time_limits", "similar_jobs"] | None = Field(
        None, description="With `similar_jobs` it is a guess, since some jobs in its way have no time limit."
    )
    why_no_estimate: str | None = None
    fair_claim: FairClaim | None = Field(None, description="In a fair queue, for the job's owner and administrators.")
    maintenance: list[MaintenanceWindow] = Field([], description="The first windows that keep it off nodes.")

    why_no_estimate_sentences: ClassVar = sentences_field("why_no_estimate")


class DryRun(BaseModel):
    spec: dict[str, Any]
    notices: list[str] = Field([], description="What submission would narrow, make secret or withhold.")
    replicas: int
    replica: str = Field(description="The one whose command, variables and mounts these are.")
    command: str = Field(description="With its arguments, quoted for a shell.")
    variables: dict[str, str] = Field(description="Less those that the node and the environment add.")
    mounts: dict[str, str] = Field(description="`read-only` or `writable`, by path.")
    network: str = Field("host", description="`private` or `host`, if it were placed on empty nodes.")
    explanation: Explanation

    notices_sentences: ClassVar = sentences_field("notices")


class Usage(BaseModel):
    name: str = Field(description="The queue, project or user.")
    gpu_hours: float
    npu_hours: float
    cpu_hours: float
    hours_by_type: dict[str, float] = Field(description="Of the devices that have a type, as in `gpu.a100-sxm4-80gb`.")
