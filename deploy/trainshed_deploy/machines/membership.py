"""`node.json` in a joined machine's data folder: all that it needs to come back after a reboot."""

import secrets
from collections.abc import Collection
from pathlib import Path

from pydantic import BaseModel, Field

from trainshed_deploy.machines.join_client import JoinClient
from trainshed_deploy.stack.choices import recall_variables
from trainshed_deploy.stack.home import Home
from trainshed_deploy.stack.options import parse_node
from trainshed_proto.errors import NotFoundError, TrainshedError
from trainshed_proto.launch import NodeCapacity
from trainshed_proto.limits import GIB
from trainshed_proto.trust import Trust
from trainshed_runner.core.devices.hardware import Hardware
from trainshed_shared.folders import remove_tree, write_private

_KEPT_FOR_THE_NODE = GIB


class Offer(BaseModel):
    """What a machine gives to its cluster."""

    name: str
    labels: dict[str, str] = {}
    declared: str | None = None  # as for `up --node`
    sandbox: bool = True
    cache_bytes: int | None = None

    def capacity(self, home: Home, hardware: Hardware) -> NodeCapacity:
        machine = hardware.capacity(self.name, home.path, kept_memory=_KEPT_FOR_THE_NODE)
        offered = parse_node(self.declared, machine, option="--offer") if self.declared else machine
        return offered.model_copy(update={"name": self.name, "labels": offered.labels | self.labels})


class Membership(Offer):
    url: str
    key: str = Field(default_factory=lambda: f"tsn_{secrets.token_hex(24)}", repr=False)
    authorities: str | None = None  # as PEM, for a stack whose certificate the system does not know
    address: str | None = None  # else whichever faces the cluster at each start
    variables: dict[str, str] = {}

    @classmethod
    def find(cls, home: Home) -> "Membership | None":
        try:
            return cls.model_validate_json(_file(home).read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise TrainshedError(f"Cannot read {_file(home)}: {error.strerror}.") from None
        except ValueError:
            raise TrainshedError(f"{_file(home)} is damaged. Delete it, and join again.") from None

    @classmethod
    def load(cls, home: Home) -> "Membership":
        if membership := cls.find(home):
            return membership
        raise NotFoundError(f"No node has joined from {home.path}. Name its folder with --data, or run `node join`.")

    def recall_variables(self, home: Home, forget: Collection[str] = ()) -> None:
        """This process takes on the node's variables, and the node remembers this process's."""
        if (variables := recall_variables(self.variables, forget)) != self.variables:
            self.variables = variables
            self.save(home)

    def client(self, token: str | None = None) -> JoinClient:
        return JoinClient(self.url, token or self.key, Trust(self.authorities) if self.authorities else None)

    def save(self, home: Home) -> None:
        write_private(_file(home), self.model_dump_json(indent=2))

    @staticmethod
    def forget(home: Home) -> None:
        _file(home).unlink(missing_ok=True)
        remove_tree(home.ray)  # with the cluster's token


def _file(home: Home) -> Path:
    return home.path / "node.json"
