"""Resolves the storages that a job names."""

import itertools

from trainshed_proto.errors import BadInputError, blaming
from trainshed_proto.inputs import Credential
from trainshed_proto.pins import StorageAccess
from trainshed_proto.spec import JobSpec
from trainshed_proto.storages import ResolvedStorage, StorageLocation, StorageSource, overlap
from trainshed_registry.context import Registry
from trainshed_registry.storages.queries import find_storage, show_storage
from trainshed_shared.identity import Caller


async def storage_access(registry: Registry, caller: Caller, spec: JobSpec) -> StorageAccess:
    """Check that the caller may use the job's storages as the job does."""
    access = StorageAccess()

    async def resolve(field: str, source: StorageSource, *, writing: bool = False) -> ResolvedStorage:
        async with registry.database.transaction() as session:
            with blaming(f"{field}.storage"):
                row = await find_storage(session, caller, source.storage)
        storage = show_storage(row)
        if writing and storage.read_only:
            raise BadInputError.at(field, f"The storage `{row.name}` is read-only. Write to another one.")
        if row.secrets:
            access.credentials[row.name] = Credential(**registry.vault.open(row.secrets))
        location = storage.model_dump(include=set(StorageLocation.model_fields))
        users = None if storage.everyone else storage.users
        return ResolvedStorage(storage=row.name, path=source.path, users=users, **location)

    _check_mount_points(spec)
    for channel, source in spec.datasets.items():
        if isinstance(source, StorageSource):
            access.datasets[channel] = await resolve(f"datasets.{channel}", source)
    for point, mount in spec.mounts.items():
        access.mounts[point] = await resolve(f"mounts.{point}", mount, writing=not mount.read_only)
        if access.mounts[point].s3 and not mount.read_only:
            raise BadInputError.at(
                f"mounts.{point}.read_only",
                "An S3 storage is mounted as a copy, so nothing can be written to it. Write to the output folder, "
                f"and add `output: {{storage: {mount.storage}, path: PATH}}`.",
            )
    if spec.output:
        access.output = await resolve("output", spec.output, writing=True)
    return access


def _check_mount_points(spec: JobSpec) -> None:
    for point, other in itertools.combinations(spec.mounts, 2):
        if overlap(point, other):
            raise BadInputError.at(f"mounts.{point}", f"It overlaps {other}. Mount it elsewhere.")
