"""What a published version remembers of the job that made its weights."""

from sqlalchemy.ext.asyncio import AsyncSession

from trainshed_proto.inputs import JobInputs, Origin
from trainshed_proto.sources import ModelWeights
from trainshed_proto.spec import JobSpec
from trainshed_scheduler.api.jobs.queries import is_open_to_all
from trainshed_scheduler.state.tables import JobRow


async def origin_of(session: AsyncSession, job: JobRow) -> Origin:
    spec = JobSpec.model_validate(job.spec)
    return Origin(
        job_id=job.id,
        owner=job.owner,
        is_open=await is_open_to_all(session, job),
        spec=spec,
        inputs=JobInputs.model_validate(job.inputs).model_copy(update={"evaluated": None}),
        parent=await _parent(session, spec),
    )


async def _parent(session: AsyncSession, spec: JobSpec) -> str | None:
    """The first version that the job's weights came from, directly or through a published job. Otherwise its model."""
    for source in spec.pretrained:
        if isinstance(source, ModelWeights):
            return source.model
        earlier = await session.get(JobRow, source.job)
        for publication in reversed(earlier.publications if earlier else []):
            if publication.version:
                return f"{publication.model}@{publication.version}"
    return spec.model
