"""What a machine offers to the jobs that run on it."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel

from trainshed_runner.core.devices.hardware import Hardware
from trainshed_runner.core.pace import Pace
from trainshed_runner.core.python_snapshots import PythonSnapshots
from trainshed_runner.owner.cgroups import Cgroup
from trainshed_shared.sandbox import Sandbox

CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT")
_PROXY_AND_MIRROR_VARIABLES = re.compile(
    r"(?i:(https?|all|no)_proxy)|PIP_(INDEX_URL|EXTRA_INDEX_URL|TRUSTED_HOST|DEFAULT_TIMEOUT)"
    r"|UV_(DEFAULT_INDEX|INDEX_URL)|HF_ENDPOINT|HF_HUB_(DISABLE_XET|DOWNLOAD_TIMEOUT|ETAG_TIMEOUT)"
    r"|UV_PYTHON_INSTALL_MIRROR|TRAINSHED_CONDA_FORGE"
)


class Gateway(BaseModel):
    url: str
    authorities: str | None = None  # as PEM, if the system does not know its certificate


@dataclass(frozen=True)
class Host:
    sandbox: Sandbox | None
    cgroup: Cgroup | None = None
    network_variables: Mapping[str, str] = field(default_factory=dict)
    hardware: Hardware = field(default_factory=Hardware.detect)
    pace: Pace = field(default_factory=Pace)
    own_folders: Sequence[Path] = ()  # where this node keeps credentials, and other users' files
    gateways: Sequence[str] = ()  # as HOST:PORT
    forwarder: Sequence[str] = ()  # its ports, as HOST:PORT
    gateway: Gateway | None = None  # for the client in a workspace
    # Of the other nodes and the head. It grows as machines join.
    machines: set[str] = field(default_factory=set)
    python_snapshots: PythonSnapshots | None = None  # a local run has none
    firewall: Path | None = None  # the parent of the cgroups of replicas that have one

    @property
    def has_pods(self) -> bool:
        return bool(self.sandbox and self.sandbox.pasta)

    @property
    def certificates(self) -> set[Path]:
        """The node's own certificate files, which the sandbox must be able to read."""
        named = (Path(self.network_variables.get(name, "")) for name in CERTIFICATE_VARIABLES)
        return {
            path for path in named if path.is_absolute() and path.exists() and not path.is_relative_to("/etc/ssl/certs")
        }


def network_variables() -> dict[str, str]:
    """This process's proxy, mirror and certificate settings. Jobs get no other variable of ours."""
    return {
        name: value
        for name, value in os.environ.items()
        if name in CERTIFICATE_VARIABLES or _PROXY_AND_MIRROR_VARIABLES.fullmatch(name)
    }
