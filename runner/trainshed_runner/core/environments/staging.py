"""Gives a replica's folders its job's environment."""

from trainshed_runner.core.environments.images import pull_image
from trainshed_runner.core.environments.prefixes import build_conda, build_requirements, find_prefix
from trainshed_runner.core.staging import Staging


def stage_environment(staging: Staging) -> None:
    """With none named, the job keeps the node's own Python."""
    replica_folders = staging.replica_folders
    if not (environment := replica_folders.launch.inputs.environment):
        return
    if environment.image:
        replica_folders.software = pull_image(staging, environment.image)
    elif environment.conda:
        replica_folders.software = build_conda(staging, environment.conda)
    elif environment.requirements:
        replica_folders.software = build_requirements(staging, environment.requirements)
    elif environment.prefix:
        replica_folders.software = find_prefix(staging, environment.prefix)
