"""Ends the jobs of a cluster that is about to stop: `python -m trainshed_scheduler.shutdown [--keep-jobs]`

It returns once their outputs are stored. The leader must have stopped, or it would start others. With `--keep-jobs` it
ends none, and returns once their nodes know of the stop.
"""

import asyncio
import contextlib
import math
import sys
from functools import partial

from sqlalchemy import exists, select

from trainshed_proto.errors import UnavailableError
from trainshed_proto.jobs import JobState
from trainshed_proto.resources import DEFAULT_CLUSTER
from trainshed_proto.spec import JobSpec
from trainshed_proto.units import format_duration
from trainshed_scheduler.state.attempts.shutdowns import outcome_for
from trainshed_scheduler.state.planned_stops import announce_stop
from trainshed_scheduler.state.queries import lock_jobs
from trainshed_scheduler.state.schema import SCHEMA
from trainshed_scheduler.state.tables import AttemptRow, NodeRow, ReplicaRow
from trainshed_scheduler.state.transitions import ACTIVE, transition
from trainshed_shared.database import Database
from trainshed_shared.loops import with_retries
from trainshed_shared.settings import DatabaseSettings

_SAVING_SECONDS = 600
# A node that does not answer can be neither told nor waited for.
_WITHIN_REACH = select(AttemptRow.job_id).where(
    AttemptRow.finished_at.is_(None),
    AttemptRow.unstored.is_(None),
    AttemptRow.cluster == DEFAULT_CLUSTER,
    exists().where(ReplicaRow.attempt_id == AttemptRow.id, ReplicaRow.node == NodeRow.name, NodeRow.ready),
)


async def _ask_to_stop(database: Database) -> float:
    """Returns the longest grace period."""
    async with database.transaction() as session:
        jobs = (await lock_jobs(session, list(await session.scalars(_WITHIN_REACH)))).values()
        for job in jobs:
            if job.state in ACTIVE:
                message = f"The stack is shutting down. The command has {format_duration(job.stop_grace)} to exit."
                outcome = outcome_for(JobSpec.model_validate(job.spec), has_started=job.state != JobState.STARTING)
                transition(session, job, JobState.STOPPING, message, outcome)
    return max((job.stop_grace for job in jobs), default=0)


async def _any_is_left(database: Database) -> bool:
    async with database.transaction() as session:
        return await session.scalar(_WITHIN_REACH.limit(1)) is not None


async def _keep_jobs(database: Database) -> None:
    live = select(ReplicaRow.node).join(AttemptRow).where(AttemptRow.finished_at.is_(None))
    busy = NodeRow.name.in_(live.where(ReplicaRow.silence.is_(None)))
    try:
        await announce_stop(database, busy & (NodeRow.cluster == DEFAULT_CLUSTER), math.inf)
    except UnavailableError as error:
        sys.exit(error.detail)


async def _end_jobs(database: Database) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_SAVING_SECONDS) as patience:
            grace = await with_retries(partial(_ask_to_stop, database))
            patience.reschedule(asyncio.get_running_loop().time() + grace + _SAVING_SECONDS)
            while await with_retries(partial(_any_is_left, database)):
                await asyncio.sleep(0.2)


if __name__ == "__main__":
    act = _keep_jobs if "--keep-jobs" in sys.argv else _end_jobs
    asyncio.run(act(Database(DatabaseSettings().database_url, SCHEMA)))
