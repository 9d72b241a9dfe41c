"""Queries that are limited, from the start, to the jobs that the caller may see."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import BaseModel, Field
from sqlalchemy import Select, Text, cast, func, or_, select
from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import aliased

from trainshed_proto.errors import ConflictError, NotFoundError
from trainshed_proto.fields import JobKind, JobReference, Line, Moment, Name, Tag, matching
from trainshed_proto.jobs import JobState, is_job_id
from trainshed_proto.limits import MIB
from trainshed_proto.searches import sweep_of_best
from trainshed_scheduler.api.jobs.trigrams import trigrams_of
from trainshed_scheduler.api.queues.queries import open_to
from trainshed_scheduler.api.sweeps.trials import best_job_id
from trainshed_scheduler.state.queries import NAMED_MEMBERS, id_among, lock_job
from trainshed_scheduler.state.tables import AttemptRow, JobRow, QueueRow, ReplicaRow, WorkspaceRow
from trainshed_shared.database import plan_for_the_values
from trainshed_shared.identity import Caller
from trainshed_shared.listing import Listed, Listing

_NumberedVersion = Annotated[Line, matching(r".+@[0-9]+", "Give the version's number too, like `mlp@2`.")]
_SEARCHED_ONE_BY_ONE = 2000
NEWEST_FIRST = "-created_at"
PAGE_BYTES = 8 * MIB  # a page of jobs or sweeps ends with the one that passes it
_MEASURED_AT_ONCE = 100
_SHORTEST_END = 4  # of an id. A shorter one would too often fit by a slip of the hand
_CANDIDATES_SHOWN = 10


class JobFilter(BaseModel):
    state: list[JobState] = Field([], description="Any of these.")
    tag: list[Tag] = Field([], description="All of these.")
    name: Annotated[JobReference | None, Field(description="The whole name.")] = None
    project: Name | None = None
    queue: Name | None = None
    owner: Name | None = None
    sweep: Name | None = None
    node: Annotated[Line | None, Field(description="Jobs whose last attempt is or was on this node.")] = None
    kind: JobKind | None = None
    evaluates: Annotated[Line | None, Field(description="Evaluations of this job or `MODEL@NUMBER`.")] = None
    model: Annotated[_NumberedVersion | None, Field(description="Jobs that use this `MODEL@NUMBER`.")] = None
    search: Annotated[Line, Field(description="Part of the id, name or description, in any case.")] = ""
    created_after: Moment | None = None
    created_before: Moment | None = None


def visible_jobs(caller: Caller) -> Select[JobRow]:
    if caller.admin:
        return select(JobRow)
    is_named = JobRow.named_audience.contains([caller.name])
    is_member = JobRow.queue.in_(select(QueueRow.name).where(open_to(caller)))
    return select(JobRow).where(
        or_(
            JobRow.owner == caller.name,
            JobRow.heir == caller.name,
            JobRow.visibility == "everyone",
            (JobRow.visibility == "private") & is_named,
            ((JobRow.visibility == "queue") | ((JobRow.visibility == NAMED_MEMBERS) & is_named)) & is_member,
        )
    )


async def is_open_to_all(session: AsyncSession, job: JobRow) -> bool:
    nobody = Caller("")
    return await session.scalar(select(visible_jobs(nobody).where(JobRow.id == job.id).exists())) or False


async def find_job(session: AsyncSession, caller: Caller, reference: str, *, to_change: bool = False) -> JobRow:
    """By its id, the end of that, or its name, or as the best trial of a search.

    Anybody can give a job any name. So with `to_change`, a name stands only for one of the caller's own jobs.
    """
    job_id = reference if is_job_id(reference) else await _id_of(session, caller, reference, to_change)
    if job := (await session.scalars(visible_jobs(caller).where(JobRow.id == job_id))).unique().first():
        return job
    if sweep_of_best(reference):
        raise NotFoundError(f"There is no `{reference}`. A search has a best once a trial has ended with a value.")
    if reference.startswith("s-"):
        raise NotFoundError(f"`{reference}` is a sweep's id, not a job's. Use `trainshed sweep get`, `wait` or `stop`.")
    raise NotFoundError(f"There is no job `{reference}`. `trainshed job list` shows those that you can see.")


async def _id_of(session: AsyncSession, caller: Caller, reference: str, to_change: bool) -> str | None:
    """Other users' names count only where nothing else fits. A workspace's name stands for its last start."""
    if sweep_id := sweep_of_best(reference):
        return await best_job_id(session, sweep_id, visible_jobs(caller))
    await plan_for_the_values(session)
    query = visible_jobs(caller).with_only_columns(JobRow.id, JobRow.name, JobRow.state, JobRow.owner)
    query = query.where(JobRow.trigrams.contains(trigrams)) if (trigrams := trigrams_of(reference)) else query
    query = query.order_by(JobRow.position.desc()).limit(_CANDIDATES_SHOWN + 1)
    fits = (JobRow.name == reference) & (JobRow.owner == caller.name)
    last_start = select(WorkspaceRow.job_id).filter_by(owner=caller.name, name=reference)
    fits &= (JobRow.kind != "workspace") | JobRow.id.in_(last_start)
    if len(reference) >= _SHORTEST_END:
        fits |= JobRow.id.endswith(reference, autoescape=True)
    likeliest = (await session.execute(query.where(fits))).all()
    if not (rows := likeliest or (await session.execute(query.where(JobRow.name == reference))).all()):
        return None
    if len(rows) == 1 and (likeliest or not to_change):
        return str(rows[0].id)
    problem = f"`{reference}` fits several jobs" if likeliest else f"None of your jobs is named `{reference}`"
    lines = [f"{row.id}  {row.name}  {row.state}  {row.owner}" for row in rows[:_CANDIDATES_SHOWN]]
    lines += ["... and older ones."] * (len(rows) > _CANDIDATES_SHOWN)
    raise ConflictError("\n".join([f"{problem}. Give one of these ids, or its end:", *lines]), code="ambiguous_job")


async def locked_job(session: AsyncSession, caller: Caller, reference: str) -> JobRow:
    job_id = reference if is_job_id(reference) else (await find_job(session, caller, reference, to_change=True)).id
    await lock_job(session, job_id)
    return await find_job(session, caller, job_id)


async def job_to_change(session: AsyncSession, caller: Caller, reference: str, action: str) -> JobRow:
    job = await locked_job(session, caller, reference)
    if caller.name != job.heir:
        caller.must_own(job.owner, f"{action} this job")
    if job.kind == "workspace" and (not job.finished_at or job.has_unstored_outputs):
        caller.must_not_be_another_workspace(job.id, action)
    return job


async def jobs_that_fit(session: AsyncSession, job_ids: Sequence[str]) -> tuple[list[JobRow], Sequence[str]]:
    """The first of these jobs, as many as fill a page, and the ids of the rest. Only those are loaded."""
    size = func.octet_length(cast(JobRow.spec, Text)) + func.octet_length(cast(JobRow.inputs, Text))
    count, total, sizes = 0, 0, dict[str, int]()
    while count < len(job_ids) and total < PAGE_BYTES:
        if count % _MEASURED_AT_ONCE == 0:
            query = select(JobRow.id, size).where(id_among(job_ids[count : count + _MEASURED_AT_ONCE]))
            sizes = dict((await session.execute(query)).all())
        count, total = count + 1, total + sizes.get(job_ids[count], 0)
    rows = await session.scalars(select(JobRow).where(id_among(job_ids[:count])))
    found = {row.id: row for row in rows.unique()}
    return [found[job_id] for job_id in job_ids[:count] if job_id in found], job_ids[count:]


async def matching_jobs(session: AsyncSession, caller: Caller, wanted: JobFilter, listing: Listing) -> Listed:
    """The ids of one page of the matching jobs."""
    if wanted.evaluates and "@" not in wanted.evaluates and not is_job_id(wanted.evaluates):
        wanted = wanted.model_copy(update={"evaluates": (await find_job(session, caller, wanted.evaluates)).id})
    await plan_for_the_values(session)
    query = _matching(caller, wanted).with_only_columns(JobRow.id)
    if not (trigrams := trigrams_of(wanted.search, wanted.name or "")):
        return await listing.fetch(session, query)
    if listing.sort == NEWEST_FIRST and not listing.count:
        # A common word fills the page from the newest jobs, where its index would first fetch every match.
        newest = listing.after[1] if listing.after else await session.scalar(select(func.max(JobRow.position)))
        recent = await listing.fetch(session, query.where(JobRow.position > max(newest or 0, 0) - _SEARCHED_ONE_BY_ONE))
        if recent.has_more:
            return recent
    return await listing.fetch(session, query.where(JobRow.trigrams.contains(trigrams)))


def _matching(caller: Caller, wanted: JobFilter) -> Select[JobRow]:
    columns_asked = {"name", "project", "queue", "owner", "kind", "evaluates", "sweep"}
    query = visible_jobs(caller).filter_by(**wanted.model_dump(include=columns_asked, exclude_none=True))
    if wanted.state:
        query = query.where(JobRow.state.in_(wanted.state))
    if wanted.tag:
        query = query.where(JobRow.tags.contains(wanted.tag))
    if wanted.model:
        query = query.where(JobRow.model_versions.contains([wanted.model]))
    if wanted.search:
        columns = (JobRow.id, JobRow.name, JobRow.description)
        query = query.where(or_(*(column.icontains(wanted.search, autoescape=True) for column in columns)))
    if wanted.created_after:
        query = query.where(JobRow.created_at >= wanted.created_after)
    if wanted.created_before:
        query = query.where(JobRow.created_at < wanted.created_before)
    if wanted.node:
        query = query.where(JobRow.id.in_(_last_placed_on(wanted.node)))
    return query


def _last_placed_on(node: str) -> Select[str]:
    later = aliased(AttemptRow)
    has_later = select(later).where(later.job_id == AttemptRow.job_id, later.number > AttemptRow.number).exists()
    return select(AttemptRow.job_id).join(AttemptRow.replicas).where(ReplicaRow.node == node, ~has_later)
