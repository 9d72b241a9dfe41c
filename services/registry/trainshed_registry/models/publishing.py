"""Makes a version from a job's weights, when the scheduler asks. It may ask again, and gets the same version."""

import asyncio
from typing import Any, get_args

from fastapi import APIRouter
from sqlalchemy.ext.asyncio import AsyncSession

from trainshed_proto.command import with_flags
from trainshed_proto.configurations import ChannelNeed, Configuration, ConfigurationKind, Hyperparameter, ResourceRules
from trainshed_proto.git import GitSource
from trainshed_proto.inputs import Origin
from trainshed_proto.models import ModelVersion
from trainshed_proto.pins import PublicationRequest
from trainshed_proto.resources import Resources
from trainshed_proto.sources import split_reference
from trainshed_proto.spec import JobSpec
from trainshed_registry.context import Context
from trainshed_registry.models.changes import add_version, check_may_add, earlier_result
from trainshed_registry.models.queries import show_version
from trainshed_registry.models.registering import stored_environment
from trainshed_registry.tables import ModelVersionRow, UploadRow
from trainshed_registry.uploads.copying import copy_to_upload
from trainshed_registry.uploads.queries import pinned_upload
from trainshed_shared.trees.selecting import select_parts
from trainshed_shared.web.service import InternalCaller

router = APIRouter(include_in_schema=False)


@router.put("/internal/publications/{publication_id}")
async def publish(
    publication_id: str, request: PublicationRequest, registry: Context, caller: InternalCaller
) -> ModelVersion:
    async with registry.database.transaction() as session:
        if earlier := await earlier_result(session, caller, publication_id):
            return show_version(*earlier)
        await check_may_add(session, caller, request.publication.name)
    entries = await asyncio.to_thread(select_parts, registry.store, request.weights, request.publication.files)
    weights = await copy_to_upload(registry, caller.name, entries)
    async with registry.database.transaction() as session:
        row = await _new_version(session, request)
        row.weights, row.request_key = await session.get_one(UploadRow, weights.id), publication_id
        return show_version(*await add_version(session, caller, row, request.publication.visibility))


async def _new_version(session: AsyncSession, request: PublicationRequest) -> ModelVersionRow:
    maker = request.made_by or request.published_job
    spec, then = maker.spec, maker.inputs.model
    code = await _code_of(session, maker, request.published_job)
    same_code = then and then.code and code and then.code.digest == code.digest
    git = (
        spec.code.model_dump(exclude_none=True)
        if isinstance(spec.code, GitSource)
        else then.git
        if then and same_code
        else None
    )
    evaluated = await _version(session, request.evaluated_version)
    return ModelVersionRow(
        model=request.publication.name,
        description=request.publication.description,
        tags=request.publication.tags,
        code=code,
        git=git,
        environment=stored_environment(spec.environment),
        arch=spec.resources.arch,
        configurations=await _inherited_configurations(session, then) if then else _configurations_of(spec),
        parent=maker.parent,
        # An evaluation made no weights, so the origin is that of what it evaluated.
        origin=_facts_of(maker) if not request.evaluated_version else evaluated.origin if evaluated else None,
    )


async def _code_of(session: AsyncSession, *jobs: Origin) -> UploadRow | None:
    """The first job's, unless its deletion has let that go."""
    for job in jobs:
        if job.inputs.code and (upload := await pinned_upload(session, job.job_id, job.inputs.code.digest)):
            return upload
    return None


async def _inherited_configurations(session: AsyncSession, then: ModelVersion) -> dict[str, Any]:
    """The version's as they are now, or if it has been deleted, as the job found them."""
    row = await _version(session, then.reference)
    return row.configurations if row else then.model_dump(include=set(get_args(ConfigurationKind)), exclude_none=True)


def _facts_of(job: Origin) -> dict[str, Any]:
    facts = job.spec.model_dump(mode="json", include={"command", "hyperparameters", "datasets", "pretrained"})
    if job.inputs.environment:
        facts["resolved_environment"] = job.inputs.environment.model_dump(exclude_none=True)
    return {"job_id": job.job_id, "job_is_open": job.is_open, "creator": job.owner, "facts": facts}


async def _version(session: AsyncSession, reference: str | None) -> ModelVersionRow | None:
    name, number = split_reference(reference or "")
    return await session.get(ModelVersionRow, (name, int(number))) if reference else None


def _configurations_of(spec: JobSpec) -> dict[str, Any]:
    """For a job that came from no model: its command, with its hyperparameters as the defaults."""
    if not spec.command:  # each role has its own, and a configuration holds one
        return {}
    flags = [f"--{name}" for name, value in spec.hyperparameters.items() if value is None]  # these have no default
    configuration = Configuration(
        command=with_flags(spec.command, flags),
        hyperparameters={
            name: Hyperparameter(default=value) for name, value in spec.hyperparameters.items() if value is not None
        },
        datasets=dict.fromkeys([*spec.datasets, *spec.arguments.datasets], ChannelNeed()),
        arguments=spec.arguments,
        resources=ResourceRules(default=Resources(**spec.resources.model_dump(exclude_defaults=True))),
        framework=spec.framework,
        layout=None if spec.layout == "native" else spec.layout,
        code_name=spec.code_name,
        code_mount=spec.code_mount,
        incremental=bool(spec.pretrained),
        resumable=spec.resumable,
    )
    return {"evaluation" if spec.kind == "evaluation" else "training": configuration.to_document()}
