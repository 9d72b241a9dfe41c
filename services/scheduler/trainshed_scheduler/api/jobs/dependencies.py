"""Jobs that follow jobs or sweeps. A held job is queued, but hidden from the planner until those have succeeded."""

import dataclasses
import logging
from collections.abc import Mapping

from pydantic import ValidationError
from sqlalchemy import any_, func, select
from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import aliased

from trainshed_proto.errors import BadInputError, ConflictError, NotFoundError, TrainshedError, blaming
from trainshed_proto.inputs import JobInputs
from trainshed_proto.jobs import JobState, is_job_id
from trainshed_proto.launch import Outcome
from trainshed_proto.queues import Explanation
from trainshed_proto.searches import sweep_of_best
from trainshed_proto.spec import JobSpec
from trainshed_proto.sweeps import BEST, is_sweep_id
from trainshed_proto.units import listed
from trainshed_scheduler.api.context import Scheduler
from trainshed_scheduler.api.jobs.output_uses import hold_outputs, outputs_read, with_outputs
from trainshed_scheduler.api.jobs.queries import find_job, visible_jobs
from trainshed_scheduler.api.sweeps.outcomes import GOING_ON, SweepOutcome, sweep_outcome
from trainshed_scheduler.state import goodput
from trainshed_scheduler.state.invalid_jobs import fail_invalid
from trainshed_scheduler.state.queries import id_among, lock_job
from trainshed_scheduler.state.tables import JobRow, SearchRow
from trainshed_scheduler.state.time_limits import send_to_the_back
from trainshed_scheduler.state.transitions import add_to_timeline, announce, transition
from trainshed_shared.identity import Caller
from trainshed_shared.web.long_work import run_for

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Dependencies:
    """The jobs and sweeps that a job names, at one moment."""

    ended: list[JobRow]  # as it needs them to
    awaited: list[str]
    best: dict[str, str] = dataclasses.field(default_factory=dict)  # job ids by `SWEEP.best`, for sweeps that ended


class _NeverStartsError(ConflictError):
    """A job that it needs has ended without success, or is gone."""


async def named_by_id(session: AsyncSession, caller: Caller, spec: JobSpec) -> dict[str, object]:
    """The keys of `spec` that name jobs, with whole ids, since a name may later stand for another job.

    The best trial of a search keeps that name until the search has ended.
    """

    async def id_of(field: str, reference: str) -> str:
        if is_job_id(reference):
            return reference
        if field == "after" and is_sweep_id(reference.removesuffix(BEST)):
            return reference.removesuffix(BEST)
        if sweep_id := sweep_of_best(reference):
            sweep = await sweep_outcome(session, caller, sweep_id)
            if not (sweep and sweep.state.finished):
                return reference
        with blaming(field):
            return (await find_job(session, caller, reference, to_change=True)).id

    fixed = spec.model_copy(deep=True)
    fixed.after = list(dict.fromkeys([await id_of("after", reference) for reference in spec.after]))
    for field, source in fixed.job_sources:
        source.job = await id_of(field, source.job)
    keys = ("after", "datasets", "pretrained")
    return {key: getattr(fixed, key) for key in keys if getattr(fixed, key) != getattr(spec, key)}


async def dependencies_of(
    session: AsyncSession, caller: Caller, spec: JobSpec, unstored: Mapping[str, JobRow]
) -> Dependencies:
    """For a new job. Weights may also come from a job that has already failed or been stopped."""
    found, awaited = dict[str, JobRow](), dict[str, None]()
    for field, job_id in [*(("after", each) for each in spec.after), *((f, s.job) for f, s in spec.job_sources)]:
        if is_sweep_id(sweep_id := job_id.removesuffix(BEST)):
            sweep = await _sweep_named(session, caller, field, sweep_id, unstored)
            if field != "after" or not sweep.state.finished:
                awaited[sweep_id] = None
            continue
        with blaming(field):
            job = found[job_id] = unstored.get(job_id) or await find_job(session, caller, job_id)
        if job.kind == "workspace" and field == "after":
            raise BadInputError.at(field, f"Job {job.id} is a workspace, which runs until it is stopped.")
        if not job.finished_at or (job.has_unstored_outputs and field != "pretrained"):
            awaited[job_id] = None
        elif job.state != JobState.SUCCEEDED and field != "pretrained":
            mend = f"Resume it first, or name another. {_resuming_needs(job)}".strip()
            raise BadInputError.at(field, f"Job {job.id} {_ending(job.state)}. {mend}")
    ended = [job for job in found.values() if job.id not in awaited]
    outputs_read(spec, ended)
    return Dependencies(ended, list(awaited))


async def _sweep_named(
    session: AsyncSession, caller: Caller, field: str, sweep_id: str, unstored: Mapping[str, JobRow]
) -> SweepOutcome:
    if first_trials := [job for job in unstored.values() if job.sweep == sweep_id]:
        return SweepOutcome(JobState.RUNNING, first_trials)
    if not (sweep := await sweep_outcome(session, caller, sweep_id)):
        raise BadInputError.at(field, f"There is no sweep `{sweep_id}`. See `trainshed sweep list`.")
    if field != "after" and not sweep.has_metric:
        raise BadInputError.at(field, f"Sweep {sweep_id} has no metric, and so no best trial. Name one of its jobs.")
    if field == "after" and sweep.state in (JobState.FAILED, JobState.STOPPED):
        raise BadInputError.at(field, f"Sweep {sweep_id} {_ending(sweep.state)}. Resume it first, or name another.")
    return sweep


def reason_to_wait(awaited: list[str]) -> str:
    return f"It waits for {_named(awaited)} to succeed."


def _named(ids: list[str]) -> str:
    kinds = {"job": list(filter(is_job_id, ids)), "sweep": list(filter(is_sweep_id, ids))}
    return " and ".join(f"{kind}{'s' * (len(own) > 1)} {listed(own)}" for kind, own in kinds.items() if own)


async def explain_hold(session: AsyncSession, caller: Caller, awaited: list[str]) -> Explanation:
    seen = set(await session.scalars(visible_jobs(caller).with_only_columns(JobRow.id).where(id_among(awaited))))
    return Explanation(
        reason=reason_to_wait(awaited),
        waits_for=[job_id for job_id in awaited if job_id in seen],
        waits_for_hidden=sum(map(is_job_id, awaited)) - len(seen),
        why_no_estimate="It has no place in line until then.",
    )


async def check_on(session: AsyncSession, job: JobRow) -> Dependencies:
    """How the jobs and sweeps stand that a held job awaits. Its owner must still see them."""
    owner, ended, awaited = Caller(job.owner, job.inputs["by_admin"]), [], []
    rows = await session.scalars(visible_jobs(owner).where(id_among(job.awaits or [])))
    found = {row.id: row for row in rows.unique()}
    named, best = JobSpec.model_validate(job.spec).jobs_named, {}
    for job_id in job.awaits or []:
        if is_sweep_id(job_id):
            sweep = await _awaited_sweep(session, owner, job_id, needs_best=job_id + BEST in named)
            if not sweep.state.finished:
                awaited.append(job_id)
            elif sweep.best:
                best[job_id + BEST] = sweep.best.id
                ended.append(sweep.best)
        elif not (other := found.get(job_id)):
            raise _NeverStartsError(f"It needs job {job_id}, which is deleted or hidden. Clone it to name another.")
        elif not other.finished_at or other.has_unstored_outputs:  # once those are stored, it may yet have succeeded
            awaited.append(job_id)
        elif other.state == JobState.SUCCEEDED:
            ended.append(other)
        else:
            mend = f"Resume that job and then this one, or clone this one to name another. {_resuming_needs(other)}"
            raise _NeverStartsError(f"It needs job {job_id}, which {_ending(other.state)}. {mend}".strip())
    return Dependencies(ended, awaited, best)


async def _awaited_sweep(session: AsyncSession, owner: Caller, sweep_id: str, *, needs_best: bool) -> SweepOutcome:
    if not (sweep := await sweep_outcome(session, owner, sweep_id)):
        raise _NeverStartsError(f"It needs sweep {sweep_id}, which is deleted or hidden. Clone it to name another.")
    if sweep.state in (JobState.FAILED, JobState.STOPPED):
        mend = "clone this job to take the best so far" if needs_best and sweep.best else "clone it to name another"
        raise _NeverStartsError(
            f"It needs sweep {sweep_id}, which {_ending(sweep.state)}. Resume that and then this job, or {mend}."
        )
    if sweep.state.finished and needs_best and not sweep.best:
        raise _NeverStartsError(f"It needs the best trial of sweep {sweep_id}, but none has ended with a value.")
    return sweep


def _resuming_needs(job: JobRow) -> str:
    if job.spec["resumable"] or job.awaits:  # a held job has never run
        return ""
    return f"Job {job.id} is not marked `resumable`, so resuming it takes `--set resumable=true`."


def _ending(state: str) -> str:
    return "failed" if state == JobState.FAILED else "was stopped"


async def release_held_jobs(scheduler: Scheduler) -> None:
    """Move on every held job of which an awaited job or sweep has ended. Several replicas may do so at once."""
    other = aliased(JobRow)
    unfinished = select(func.count()).where(other.id == any_(JobRow.awaits), other.finished_at.is_(None))
    is_held = (JobRow.state == JobState.QUEUED) & JobRow.awaits.is_not(None)
    searching = select(func.count()).where(SearchRow.sweep == any_(JobRow.awaits), SearchRow.state.in_(GOING_ON))
    due = select(JobRow.id).where(
        is_held, unfinished.scalar_subquery() + searching.scalar_subquery() < func.cardinality(JobRow.awaits)
    )
    async with scheduler.database.transaction() as session:
        job_ids = list(await session.scalars(due.order_by(JobRow.position)))
    for job_id in job_ids:
        try:
            await _move_on(scheduler, job_id)
        except TrainshedError as error:  # the others need not wait for this one
            log.info("Job %s stays held for now. %s", job_id, error)


async def _move_on(scheduler: Scheduler, job_id: str) -> None:
    async with scheduler.database.transaction() as session:
        seen = await _held_job(session, job_id)
        found = await _check_or_fail(session, seen) if seen else None
    if not (seen and found) or found.awaited == seen.awaits:
        return
    spec, inputs = JobSpec.model_validate(seen.spec), JobInputs.model_validate(seen.inputs)
    for _, source in spec.job_sources:
        source.job = found.best.get(source.job, source.job)
    result: JobInputs | Outcome
    try:
        arguments = (scheduler.store, seen.owner, spec, inputs, found.ended, bool(found.awaited))
        result = await run_for(seen.owner, with_outputs, *arguments)
    except (BadInputError, NotFoundError) as error:
        result = Outcome(reason_code="bad_input", reason=str(error))
    async with scheduler.database.transaction() as session:
        if not (job := await _held_job(session, job_id)) or job.awaits != seen.awaits:
            return
        if isinstance(result, Outcome):
            _fail(session, job, result)
            return
        job.inputs, job.input_fingerprints = result.model_dump(mode="json"), result.fingerprints()
        job.spec = job.spec | spec.model_dump(mode="json", include={"datasets", "pretrained"}, exclude_none=True)
        job.evaluates = job.evaluates and found.best.get(job.evaluates, job.evaluates)
        await hold_outputs(session, job, outputs_read(spec, found.ended))
        for notice in result.notices[len(inputs.notices) :]:
            add_to_timeline(session, job, notice)
        _note_successes(session, job, found)


async def _check_or_fail(session: AsyncSession, job: JobRow) -> Dependencies | None:
    try:
        JobSpec.model_validate(job.spec)
        return await check_on(session, job)
    except ValidationError as error:
        await fail_invalid(session, job, error)
    except _NeverStartsError as error:
        _fail(session, job, Outcome(reason_code="dependency_failed", reason=str(error)))
    return None


async def _held_job(session: AsyncSession, job_id: str) -> JobRow | None:
    job = await lock_job(session, job_id)
    return job if job and job.state == JobState.QUEUED and job.awaits else None


def _fail(session: AsyncSession, job: JobRow, outcome: Outcome) -> None:
    transition(session, job, JobState.FAILED, outcome.reason or "", outcome)


def _note_successes(session: AsyncSession, job: JobRow, found: Dependencies) -> None:
    done = _named([each for each in job.awaits or [] if each not in found.awaited])
    news = f"It waited for {done}, which succeeded."
    news += "".join(f" The best trial, {name}, is job {job_id}." for name, job_id in found.best.items())
    if found.awaited:
        job.awaits, job.reason = found.awaited, reason_to_wait(found.awaited)
        add_to_timeline(session, job, f"{news} {job.reason}")
    else:
        job.awaits = job.reason = None
        goodput.note_transition(job, JobState.QUEUED)  # its wait in the line begins now
        send_to_the_back(job)
        announce(session, job, f"{news} It joins the line.")
