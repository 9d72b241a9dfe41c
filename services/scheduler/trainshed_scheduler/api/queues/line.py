"""`/queues/{name}/line`"""

from fastapi import APIRouter

from trainshed_proto.fields import Name, Page
from trainshed_proto.queues import PlaceInLine
from trainshed_scheduler.api.context import Context
from trainshed_scheduler.api.jobs.queries import visible_jobs
from trainshed_scheduler.api.jobs.views import show_job
from trainshed_scheduler.api.queues.queries import find_queue
from trainshed_scheduler.planner.plan import in_order
from trainshed_scheduler.state.snapshots import load_situation
from trainshed_scheduler.state.tables import JobRow
from trainshed_shared.paging import Cursor, Limit, decode_number, page_of
from trainshed_shared.web.service import API, SignedCaller

router = APIRouter(prefix=f"{API}/queues", tags=["queues"])


@router.get("/{name}/line")
async def list_waiting_line(
    name: Name, scheduler: Context, caller: SignedCaller, cursor: Cursor = None, limit: Limit = 100
) -> Page[PlaceInLine]:
    """The waiting jobs, in the order in which the planner tries them."""
    passed = decode_number(cursor) if cursor else 0
    async with scheduler.database.transaction() as session:
        await find_queue(session, caller, name)
        waiting = in_order((await load_situation(session)).snapshot)
        line = [job for job in waiting if job.queue == name][passed : passed + limit + 1]
        rows = await session.scalars(visible_jobs(caller).where(JobRow.id.in_([job.job_id for job in line])))
        visible = {row.id: show_job(row, scheduler.vault) for row in rows.unique()}
    places = [
        PlaceInLine(position=position, priority=job.priority, reserved=job.reserved, job=visible.get(job.job_id))
        for position, job in enumerate(line, passed + 1)
    ]
    return page_of(places, limit, lambda place: place, lambda place: place.position)
