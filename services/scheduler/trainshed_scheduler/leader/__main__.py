"""The process that runs the planner and records its decisions: `python -m trainshed_scheduler.leader`"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import partial

import uvloop
from sqlalchemy import func, update
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncSession

from trainshed_proto.jobs import JobState
from trainshed_scheduler.leader.placement import place
from trainshed_scheduler.planner.forecast import forecast
from trainshed_scheduler.planner.model import Decision, Preempt, Resume, Start
from trainshed_scheduler.planner.plan import run_pass
from trainshed_scheduler.state.events.nodes import set_unready
from trainshed_scheduler.state.forecasts import record_forecast
from trainshed_scheduler.state.invalid_jobs import fail_invalid
from trainshed_scheduler.state.preemption import end_long_suspension, let_go_on, preempt
from trainshed_scheduler.state.queries import id_among, lock_job, lock_jobs
from trainshed_scheduler.state.schema import MIGRATIONS, SCHEMA, WAKE_LEADER, hold_off_planning
from trainshed_scheduler.state.snapshots import Situation, load_situation
from trainshed_scheduler.state.tables import JobRow, LastPassRow, NodeRow
from trainshed_shared import memory
from trainshed_shared.database import Database, now
from trainshed_shared.loops import background, wait_for, with_retries
from trainshed_shared.settings import DatabaseSettings
from trainshed_shared.telemetry import start_telemetry

log = logging.getLogger("trainshed_scheduler.leader")

_SWEEP_SECONDS = 5
# Every submission wakes the leader, so with a long queue its passes would follow each other with no gap. With 10,000
# jobs waiting, that slows the API's answers by over a fifth (p95 53 ms against 44). So it backs off after each pass.
_BACKOFF_FACTOR, _LONGEST_BACKOFF_SECONDS = 4, 1.5


async def schedule(database: Database) -> float:
    """One pass is one transaction under one lock. A leader that has lost the lock has lost its writes too.

    Returns the seconds until the next pass is due, should nothing change.
    """
    async with database.transaction() as session:
        await hold_off_planning(session)
        began = now()
        situation = await load_situation(session)
        await _fail_invalid_jobs(session, situation)
        planned_at = now().timestamp()
        state = run_pass(situation.snapshot, planned_at, locality=situation.locality)
        reasons = {job: wait.reason for job, wait in state.waits.items()}
        await _carry_out(session, state.decisions, situation)
        for bound in situation.suspensions:
            if bound.until <= planned_at and (job := await lock_job(session, bound.job_id)):
                end_long_suspension(session, job, bound.as_written)
        await _show_reasons(session, {job: why for job, why in reasons.items() if why != situation.shown_reasons[job]})
        await _note_pass(session, began)
        await record_forecast(session, forecast(state))
    deadlines = [job.not_before for job in situation.snapshot.waiting if job.not_before and job.not_before > planned_at]
    deadlines += [bound.until for bound in situation.suspensions]
    return min([_SWEEP_SECONDS, *(deadline - now().timestamp() for deadline in deadlines)])


async def _fail_invalid_jobs(session: AsyncSession, situation: Situation) -> None:
    for job in (await lock_jobs(session, situation.invalid)).values():
        if job.state == JobState.QUEUED:
            await fail_invalid(session, job, situation.invalid[job.id])


async def _carry_out(session: AsyncSession, decisions: Sequence[Decision], situation: Situation) -> None:
    """Does nothing for a job that was stopped since the snapshot, which has asked for another pass."""
    claimants = {each.claimant for each in decisions if isinstance(each, Preempt)}
    jobs = await lock_jobs(session, claimants | {each.job_id for each in decisions})
    clusters = {node.name: node.cluster for node in situation.snapshot.nodes}
    for decision in decisions:
        job, claimant = jobs.get(decision.job_id), isinstance(decision, Preempt) and jobs.get(decision.claimant)
        if isinstance(decision, Start) and job and job.state == JobState.QUEUED:
            await place(session, job, decision, situation.queues[job.queue], clusters[decision.placements[0].node])
        elif isinstance(decision, Resume) and job:
            await let_go_on(session, job, borrowed=decision.borrowed)
        elif isinstance(decision, Preempt) and claimant and claimant.state == JobState.QUEUED:
            claimant.claiming = True
            if job:
                preempt(session, job, suspend=decision.suspend, outranked=decision.outranked)


async def _show_reasons(session: AsyncSession, reasons: Mapping[str, str]) -> None:
    by_reason: defaultdict[str, list[str]] = defaultdict(list)
    for job_id, reason in reasons.items():
        by_reason[reason].append(job_id)
    for reason, job_ids in by_reason.items():
        still_queued = update(JobRow).where(id_among(job_ids), JobRow.state == JobState.QUEUED)
        await session.execute(still_queued.values(reason=reason).execution_options(synchronize_session=False))


async def _note_pass(session: AsyncSession, began: datetime) -> None:
    values = {"ended_at": now(), "seconds": (now() - began).total_seconds()}
    await session.execute(insert(LastPassRow).values(values).on_conflict_do_update(index_elements=["id"], set_=values))


async def _close_unheard_nodes(database: Database) -> None:
    """A node that was ready before a stop may not come back, and a job that is placed there would wait for it."""
    async with database.transaction() as session:
        is_unheard = NodeRow.seen_at < func.pg_postmaster_start_time()
        await set_unready(session, is_unheard, "It has not reported since the stack started.")


async def main() -> None:
    start_telemetry("leader")
    database = Database(DatabaseSettings().database_url, SCHEMA)
    await database.migrate(MIGRATIONS)
    log.info("The leader has reached the database.")
    await with_retries(partial(_close_unheard_nodes, database))
    wake = database.signal(WAKE_LEADER)
    async with background(database.listen()):
        while True:
            began = time.monotonic()
            due_in = await with_retries(partial(schedule, database))
            ended = time.monotonic()
            await asyncio.sleep(min(_BACKOFF_FACTOR * (ended - began), _LONGEST_BACKOFF_SECONDS))
            await wait_for(wake, ended + due_in - time.monotonic())


if __name__ == "__main__":
    memory.settle()
    uvloop.run(main())
