"""What the viz service asks: which of these jobs may the caller see, and where are their files?"""

from fastapi import APIRouter

from trainshed_proto.viewers import JobIds, JobOutput, JobOutputs
from trainshed_scheduler.api.context import Context
from trainshed_scheduler.api.jobs.queries import visible_jobs
from trainshed_scheduler.state.tables import JobRow
from trainshed_shared.web.service import InternalCaller

router = APIRouter(include_in_schema=False)


@router.post("/internal/outputs")
async def find_outputs(wanted: JobIds, scheduler: Context, caller: InternalCaller) -> JobOutputs:
    query = visible_jobs(caller).where(JobRow.id.in_(wanted.ids))
    async with scheduler.database.transaction() as session:
        rows = await session.execute(query.with_only_columns(JobRow.id, JobRow.name, JobRow.finished_at, JobRow.output))
    return JobOutputs(
        jobs={row.id: JobOutput(name=row.name, finished_at=row.finished_at, artifact=row.output) for row in rows}
    )
