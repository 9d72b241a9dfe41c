"""What the scheduler tells a runner, and what the runner reports back. Private."""

from datetime import datetime
from enum import IntEnum
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from trainshed_proto.base import BaseModel
from trainshed_proto.device_traits import DeviceTraits
from trainshed_proto.fields import as_message
from trainshed_proto.files import STORED_AS_TREE, Artifact
from trainshed_proto.inputs import Credential, JobInputs
from trainshed_proto.limits import LOG_BYTES, PROCESSES
from trainshed_proto.networks import JobNetwork
from trainshed_proto.resources import DEFAULT_CLUSTER
from trainshed_proto.spec import JobSpec
from trainshed_proto.suspension import Suspension
from trainshed_proto.unix_identities import UnixIdentity
from trainshed_proto.watches import Check

NODE_LABEL = "trainshed/node"
IMAGE_CREDENTIAL = "@image"  # no storage can have this name
BUILD_CREDENTIAL = "@build:"  # and the name of a variable that a registered environment lends to its build

ReasonCode = Literal[
    "exit_code",
    "signal",
    "out_of_memory",
    "disk_limit",
    "disk_reserve",
    "process_limit",
    "time_limit",
    "bad_input",
    "stopped",
    "preempted",
    "node_lost",
    "hang",
    "process_lost",
    "platform_error",
    "store_full",
    "dependency_failed",
]


def job_prefix(job_id: str) -> str:
    return f"jobs/{job_id}"


def merged_prefix(job_id: str, attempt: int) -> str:
    """Where the scheduler keeps the manifests that join the outputs of an attempt's replicas."""
    return f"{job_prefix(job_id)}/{attempt}/merged"


class AttemptId(NamedTuple):
    job_id: str
    number: int


class ReplicaId(BaseModel):
    model_config = ConfigDict(frozen=True)

    job_id: str
    attempt: int
    role: str = "worker"
    index: int = 0

    @property
    def name(self) -> str:
        return f"{self.role}-{self.index}"

    @property
    def key(self) -> str:
        return f"{self.job_id}.{self.attempt}.{self.name}"

    @property
    def prefix(self) -> str:
        """Where in the store this replica writes, and nobody else."""
        return f"{job_prefix(self.job_id)}/{self.attempt}/{self.name}"

    @property
    def log_prefix(self) -> str:
        return f"{self.prefix}/log"

    @property
    def output_prefix(self) -> str:
        return f"{self.prefix}/output"


class Allocation(BaseModel):
    cpu: float
    memory: int
    disk: int = 0
    gpus: list[int] = []
    npus: list[int] = []
    share: float = Field(1, description="Below 1, it has this part of its one device.")


class Endpoint(BaseModel):
    """Where a replica's peers reach it. Its node chooses this while it prepares."""

    address: str = "127.0.0.1"
    interface: str = "lo"
    first_port: int = 0
    npu_ids: list[int] = Field([], description="The physical ones of its cards.")
    npu_addresses: list[str] = Field([], description="Those of its cards' own network ports, where they have any.")
    tunnel: tuple[str, int] | None = Field(None, description="Where its private network listens for the job's others.")

    def port(self, number: int = 0) -> int:
        return self.first_port + number


class Peer(BaseModel):
    role: str
    index: int
    node: str
    allocation: Allocation
    endpoint: Endpoint = Endpoint()

    @property
    def name(self) -> str:
        return f"{self.role}-{self.index}"


class SavedHome(BaseModel):
    number: int = Field(description="It counts a workspace's saves, through all its jobs.")
    manifest: str
    size: int


class WorkspaceLaunch(BaseModel):
    id: str
    name: str
    home: SavedHome | None
    host_key: str = Field(repr=False)
    key: str = Field("", repr=False, description="For the API, while this attempt lasts.")
    max_idle: float = Field(0, description="In seconds, like `max_age`. Zero is no bound.")
    max_age: float = 0


class Launch(BaseModel):
    replica: ReplicaId
    owner: str
    identity: UnixIdentity | None = Field(None, description="The owner's. A local run has none.")
    spec: JobSpec
    inputs: JobInputs = JobInputs()
    credentials: dict[str, Credential] = Field({}, description="For IMAGE_CREDENTIAL, and by storage name.")
    checkpoint: Artifact | None = Field(None, description="What the outputs start with.")
    checkpoint_time: float | None = Field(None, description="When that checkpoint was written.")
    checkpoint_rank: int = 0
    allocation: Allocation
    time_limit: float | None = Field(None, description="The seconds that this attempt may run.")
    max_processes: int = PROCESSES
    max_log_bytes: int = LOG_BYTES
    max_device_idle: float = Field(0, description="Its queue's, in seconds. A short one needs reports more often.")
    peers: list[Peer] = Field([], description="All the attempt's replicas, this one too, in the order of their ranks.")
    fenced: bool = Field(False, description="It is frozen whenever its node's lease has lapsed.")
    network: JobNetwork = "host"
    firewalled: bool = Field(False, description="It has the node's network, but not the node's own services.")
    closed_addresses: list[str] = Field([], description="The nodes', which a private network does not reach.")
    open_addresses: list[str] = Field([], description="Its queue's.")
    gang_secret: str = Field("", repr=False, description="Known to this attempt's replicas alone.")
    workspace: WorkspaceLaunch | None = None
    audience: list[str] | None = Field([], description="Who sees the job, if it writes to a storage. None is everyone.")

    @model_validator(mode="after")
    def _is_among_its_peers(self) -> Self:
        alone = Peer(role=self.replica.role, index=self.replica.index, node="local", allocation=self.allocation)
        self.peers = self.peers or [alone]
        return self

    @property
    def rank(self) -> int:
        return [peer.name for peer in self.peers].index(self.replica.name)

    @property
    def me(self) -> Peer:
        return self.peers[self.rank]

    @property
    def command(self) -> str:
        return self.spec.command_of(self.replica.role)

    def peers_in(self, role: str) -> list[Peer]:
        return [peer for peer in self.peers if peer.role == role]


class Phase(IntEnum):
    """A replica's way through a node. It only moves forward."""

    PLACED = 0
    PREPARING = 10
    PREPARED = 20
    RUNNING = 30
    SAVING = 40  # the processes are gone, so the resources are free
    DONE = 50


class Outcome(BaseModel):
    reason_code: ReasonCode | None = Field(None, description="None means success.")
    reason: Annotated[str, BeforeValidator(lambda text: text and as_message(text))] | None = None
    exit_code: int | None = None
    terminated_ns: int | None = Field(None, description="When it got SIGTERM, if no kill followed.")


class Save(BaseModel):
    """A state of a replica's outputs in which nothing was half-written. Times are its node's, in seconds."""

    model_config = STORED_AS_TREE

    number: int = 0
    artifact: Artifact | None = Field(None, description="None for the outputs as they began.")
    order: str | None = Field(None, description="The scheduler's order, if it was made on one.")
    # The rest tells of its checkpoint. Later saves may hold the same one, beside newer logs and samples.
    generation: int = Field(0, description="How many checkpoints the replica has written in this attempt.")
    rank: int = Field(0, description="How much its files look like a checkpoint's.")
    paths: list[str] = []
    is_preamble: bool = Field(
        False, description="Its files are written once, and are no weights: a configuration, say."
    )
    step: str | None = Field(None, description="The number in its shards' names.")
    began_at: float = 0
    written_at: float = 0
    round_before_at: float | None = Field(None, description="When the replica began the same files before that.")
    unseen_since: float | None = Field(None, description="From then on, a slow node may have missed a checkpoint.")
    changed_at: float | None = Field(None, description="When it began the next checkpoint.")
    next_rank: int = 0


class Report(BaseModel):
    """All that a runner knows of a replica. A later report replaces an earlier one."""

    sequence: int = 0
    phase: Phase = Phase.PLACED
    started_at: datetime | None = None
    ended_at: datetime | None = None
    outcome: Outcome | None = None
    last_lines: list[str] = Field([], description="Of the log, if it did not succeed.")
    checks: list[Check] = Field([], description="Of its node, if the attempt failed and a diagnosis was asked for.")
    endpoint: Endpoint = Endpoint()
    saves: list[Save] = Field([Save()], description="The latest few, oldest first, for the scheduler to choose from.")
    saves_asked: int = Field(0, description="How often the script has asked for a save.")
    saves_answered: int = 0
    suspension: Suspension = Suspension()
    has_used_gpus: bool | None = Field(None, description="Null if it holds none, or while it is too early to say.")
    idle_seconds: list[float] = Field([], description="Of each of its devices, by id. Empty while none is idle.")
    lapsed_seconds: float = Field(0, description="How long a lapsed lease froze it, apart from any suspension.")
    output: Artifact | None = Field(None, description="The outputs as they were left, with fragments set aside.")
    unstored: str | None = Field(None, description="What the full store said, once it has kept an ended one waiting.")
    superseded_saves: bool = Field(False, description="Whether earlier saves may have left objects in the store.")
    metrics: dict[str, float | str] = {}
    log_bytes: int | None = None
    left_no_points: bool = Field(False, description="It is done, and neither tracked anything nor was sampled.")
    retained: bool = False
    home: SavedHome | None = Field(None, description="A workspace's last save in this attempt.")
    wants_stop: str | None = Field(None, description="Why a workspace should be stopped.")
    notices: list[str] = []


# In place of a report: a new runner has found the replica on disk, and adopts it when it is told to prepare it.
WantsLaunch = Literal["wants_launch"]


class NodeCapacity(BaseModel):
    name: str
    cpu: float
    memory: int
    disk: int = Field(0, description="What its jobs may ask for, in bytes.")
    gpu: int = 0
    npu: int = Field(0, description="A node has GPUs or NPUs, not both.")
    device_type: str = Field("", description="In small letters, such as `a100-sxm4-80gb` or `910b3`.")
    device_traits: DeviceTraits = DeviceTraits()
    arch: str = "x86_64"
    labels: dict[str, str] = {}
    cluster: str = DEFAULT_CLUSTER
    address: str = Field("127.0.0.1", description="At which the cluster's other nodes reach it.")


class NodeDescription(NodeCapacity):
    sandbox: bool
    private_networks: bool = False
    firewall: bool = False
    in_cloud: bool = False
    changes_users: bool = False
    addresses: list[str] = []
    cached_inputs: list[str] = Field([], description="See `JobInputs.fingerprints`.")
    limits: str
    version: str
    disk_is_full: bool = Field(False, exclude=True)
    faults: list[str] = Field([], exclude=True, description="Of its devices, until they are acknowledged.")
