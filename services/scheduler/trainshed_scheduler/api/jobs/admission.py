"""Whether a job may enter its project and its queue."""

import functools

from sqlalchemy import Select, bindparam, exists, select
from sqlalchemy.ext.asyncio import AsyncSession

from trainshed_launch.layouts.checking import check_layout
from trainshed_launch.roles import check_roles
from trainshed_proto.errors import blaming
from trainshed_proto.queues import QueueSettings
from trainshed_proto.spec import JobSpec
from trainshed_scheduler.api.jobs.resource_checks import check_nodes_hold, check_within_quota
from trainshed_scheduler.api.projects import find_project
from trainshed_scheduler.api.queues.queries import administers, find_queue, open_to
from trainshed_scheduler.state.queue_rules import priority_in
from trainshed_scheduler.state.snapshots import load_capacities
from trainshed_scheduler.state.tables import ProjectRow, QueueRow
from trainshed_shared.identity import Caller


@functools.lru_cache(1024)
def _queue_if_project_exists(caller: Caller) -> Select[QueueRow]:
    project_exists = exists().where(ProjectRow.name == bindparam("project"))
    return select(QueueRow).where(open_to(caller), QueueRow.name == bindparam("queue"), project_exists)


async def admit(session: AsyncSession, caller: Caller, spec: JobSpec, *, awaits_model: bool = False) -> QueueSettings:
    """Gives the spec its queue's priority if it names none, and returns the queue's settings."""
    queue = await _queue_for(session, caller, spec)
    settings = queue.settings
    spec.priority = priority_in(settings, spec, is_admin=administers(caller, queue))
    check_layout(spec)
    if not awaits_model:
        check_roles(spec)
        nodes = await load_capacities(session)
        check_nodes_hold(spec, settings, nodes)
        check_within_quota(spec, settings, nodes)
    return settings


async def _queue_for(session: AsyncSession, caller: Caller, spec: JobSpec) -> QueueRow:
    """One query finds both, where they exist. Foreign keys refuse the job if either is deleted meanwhile."""
    if queue := await session.scalar(_queue_if_project_exists(caller), {"queue": spec.queue, "project": spec.project}):
        return queue
    with blaming("project"):
        await find_project(session, spec.project)
    with blaming("queue"):
        return await find_queue(session, caller, spec.queue)
