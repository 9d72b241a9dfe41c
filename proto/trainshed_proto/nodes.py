"""Nodes as the API shows them."""

import re
from datetime import datetime
from typing import Annotated, ClassVar

from pydantic import Field

from trainshed_proto.actions import WithActions
from trainshed_proto.base import BaseModel
from trainshed_proto.fields import matching
from trainshed_proto.maintenance import MaintenanceWindow
from trainshed_proto.sentences import sentences_field

WARNING_HEADER = "Trainshed-Warning"  # percent-encoded text for an administrator, of a node that has a fault

NodeName = Annotated[str, matching(r"(?a)(?![_-])[\w-]{1,40}(?<![_-])", "Use up to 40 letters, digits and `-`.")]


def node_name_from(host: str) -> str:
    """Make a node's name from a host's name or address."""
    short = host if re.fullmatch(r"[\d.]+", host) else host.partition(".")[0]
    return re.sub(r"(?a)\W", "-", short)[:40].strip("-_") or "node"


class DeviceHolder(BaseModel):
    device: int = Field(description="Its number among the node's GPUs or NPUs, from 0.")
    share: float = Field(description="The part of the device that is held. 1 is all of it.")
    job_id: str | None = Field(description="Null, as are `replica` and `owner`, if the caller may not see the job.")
    replica: str | None = None
    owner: str | None = None


class Node(WithActions):
    name: str
    cluster: str
    address: str = Field(description="At which the cluster's other nodes reach it.")
    ready: bool
    cordoned: bool = Field(description="It takes no new job.")
    cordon_reason: str | None = Field(description="The fault that was found, if that is why it is cordoned.")
    draining: bool = Field(False, description="Maintenance is near, or it takes no new job and still has some.")
    in_maintenance: bool = False
    maintenance: list[MaintenanceWindow] = Field([], description="Its windows that have not ended, the earliest first.")
    jobs: int = Field(description="How many run on it, or have files there that are not stored yet.")
    cpu: float
    memory: int = Field(description="Bytes.")
    cpu_held: float = Field(description="By the replicas on it. A suspended one holds only its memory.")
    memory_held: int
    disk: int = Field(description="The bytes that its jobs may ask for.")
    gpu: int
    gpu_type: str | None
    npu: int
    npu_type: str | None
    holders: list[DeviceHolder] = Field(description="Who holds which device.")
    arch: str
    labels: dict[str, str]
    sandbox: bool
    private_networks: bool = Field(False, description="Whether jobs can have networks of their own.")
    firewall: bool = Field(False, description="Whether a job with its network can be kept from its own services.")
    in_cloud: bool = Field(False, description="Whether its firmware names a cloud, which has a metadata service.")
    changes_users: bool = Field(False, description="Whether each job acts as its owner's Unix identity.")
    limits: str = Field(description="What enforces CPU and memory limits: `cgroup` or `watchdog`.")
    version: str = Field(description="Of Trainshed, as it last said.")
    wrong_version: bool = Field(False, description="It is not ready until it has the stack's version.")
    seen_at: datetime

    cordon_reason_sentences: ClassVar = sentences_field("cordon_reason")
