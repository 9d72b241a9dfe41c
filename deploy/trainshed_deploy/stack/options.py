"""What `trainshed up` was asked for."""

import socket
from pathlib import Path
from typing import Annotated, Self

import psutil
from pydantic import AfterValidator, BaseModel, Field, model_validator

from trainshed_deploy.stack.tls import StackTls
from trainshed_proto.errors import BadInputError
from trainshed_proto.fields import Strict, Text
from trainshed_proto.launch import NodeCapacity
from trainshed_proto.limits import GIB, MIB
from trainshed_proto.nodes import NodeName
from trainshed_proto.resources import Architecture, DeviceType, Labels
from trainshed_proto.units import parse_size
from trainshed_proto.validation import validate
from trainshed_runner.core.devices.hardware import Hardware
from trainshed_shared.network import LOOPBACK
from trainshed_shared.sandbox import Sandbox

_THIS_MACHINE = "local"
_KEPT_FOR_THE_STACK = 2 * GIB


class StackOptions(BaseModel):
    port: int | None
    listen: str = LOOPBACK
    tls: StackTls | None = None
    nodes: list[NodeCapacity]
    sandbox: Sandbox | None
    cache_bytes: int | None = None


def _with_a_unit(size: str) -> str:
    if parse_size(size) < GIB // 16:
        raise ValueError("Give a unit, like 16Gi.")
    return size


class _DeclaredNode(Strict):
    name: NodeName
    cpu: Annotated[float, Field(ge=1, le=100_000)] | None = None
    memory: Annotated[Text, AfterValidator(_with_a_unit)] | None = None
    disk: Annotated[Text, AfterValidator(_with_a_unit)] | None = None
    gpu: int = Field(0, ge=0, le=1000)
    gpu_type: DeviceType | None = None
    npu: int = Field(0, ge=0, le=1000)
    npu_type: DeviceType | None = None
    arch: Architecture | None = None
    labels: Labels = {}

    @model_validator(mode="after")
    def _has_one_kind_of_device(self) -> Self:
        if self.gpu and self.npu:
            raise ValueError("A node has GPUs or NPUs, not both.")
        if (self.gpu_type and not self.gpu) or (self.npu_type and not self.npu):
            raise ValueError("A device type needs its count, like gpu=4,gpu_type=a100.")
        return self

    def on(self, machine: NodeCapacity) -> NodeCapacity:
        """It has the machine's CPUs, memory and disk unless it says otherwise, but only the devices that it names."""
        sizes = {name: parse_size(text) for name, text in (("memory", self.memory), ("disk", self.disk)) if text}
        declared = self.model_dump(include={"name", "cpu", "gpu", "npu", "arch", "labels"}, exclude_none=True)
        real_type = machine.device_type if (self.gpu and machine.gpu) or (self.npu and machine.npu) else ""
        return machine.model_copy(
            update=declared | sizes | {"device_type": self.gpu_type or self.npu_type or real_type}
        )


def this_machine(folder: Path = Path()) -> NodeCapacity:
    """`folder` is where its jobs' files will lie."""
    return Hardware.detect().capacity(_THIS_MACHINE, folder, kept_memory=_KEPT_FOR_THE_STACK)


def parse_nodes(declarations: list[str], folder: Path = Path()) -> list[NodeCapacity]:
    """With none, the one node is this machine."""
    machine = this_machine(folder)
    nodes = [parse_node(declaration, machine) for declaration in declarations]
    if len({node.name for node in nodes}) < len(nodes):
        raise BadInputError("--node: Give each node its own name, like name=a.")
    return nodes or [machine]


def parse_node(declaration: str, machine: NodeCapacity, option: str = "--node") -> NodeCapacity:
    """It reads like `name=a,cpu=8,memory=16Gi,gpu=4,gpu_type=a100,labels.zone=west`."""
    pairs = _pairs(declaration)
    labels = {key.removeprefix("labels."): pairs.pop(key) for key in list(pairs) if key.startswith("labels.")}
    try:
        if "labels" in pairs:
            raise BadInputError("Give each label like labels.zone=west.")
        return validate(_DeclaredNode, {"name": machine.name} | pairs | {"labels": labels}).on(machine)
    except BadInputError as error:
        raise BadInputError(f"{option} {declaration}: {error.detail}") from None


def node_names(declarations: list[str]) -> list[str]:
    """Of declarations that have been checked. It does not look at the hardware."""
    return [_pairs(declaration).get("name", _THIS_MACHINE) for declaration in declarations] or [_THIS_MACHINE]


def _pairs(declaration: str) -> dict[str, str]:
    return dict(part.strip().partition("=")[::2] for part in declaration.split(","))


def parse_name(name: str) -> str:
    try:
        return validate(_DeclaredNode, {"name": name}).name
    except BadInputError as error:
        raise BadInputError(f"--{error.detail}") from None


def parse_labels(labels: list[str]) -> dict[str, str]:
    """Each reads like `zone=west`."""
    try:
        return validate(
            _DeclaredNode, {"name": "n", "labels": dict(each.partition("=")[::2] for each in labels)}
        ).labels
    except BadInputError as error:
        raise BadInputError(f"--label: Write it like zone=west. {error.detail}") from None


def parse_cache_size(text: str | None) -> int | None:
    try:
        size = None if text is None else parse_size(text)
    except ValueError as error:
        raise BadInputError.at("--cache-size", str(error)) from None
    if size is not None and size < MIB:
        raise BadInputError.at("--cache-size", f"`{text}` is less than 1Mi. Give a unit, like 100Gi.")
    return size


def parse_own_address(option: str, address: str) -> str:
    own = [each.address for card in psutil.net_if_addrs().values() for each in card if each.family == socket.AF_INET]
    if address not in own:
        raise BadInputError.at(option, f"`{address}` is not one of this machine's IPv4 addresses: {', '.join(own)}.")
    return address
