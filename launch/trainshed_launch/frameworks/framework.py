"""What each framework's file defines."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import NamedTuple

from trainshed_launch.launch_spec import LaunchSpec
from trainshed_proto.launch import Launch
from trainshed_proto.spec import JobSpec


class Count(NamedTuple):
    """How many replicas a role may have."""

    least: int = 0
    most: int | None = None


@dataclass(frozen=True)
class Framework:
    roles: Mapping[str, Count] | None
    """In the order of their ranks. None permits any."""
    arrange: Callable[[Launch, LaunchSpec, PurePosixPath], LaunchSpec]
    """Adds what the replicas meet by to the layout's launch spec. The path is the sandbox's root."""
    decides: Callable[[str, int, Collection[str]], bool] = lambda role, index, roles: True
    """Whether the job's success waits for this replica. The others are stopped once all of those have ended."""
    ports: Callable[[JobSpec], int] = lambda spec: 1
    """How many each replica is given."""
    check: Callable[[JobSpec], None] = lambda spec: None
    """Raises BadInputError for what the counts alone do not rule out."""
