"""How a stack ends its running jobs, or lets them run on, before it stops."""

import asyncio
from typing import NamedTuple

import asyncpg

from trainshed_deploy.stack.child import Child, WindDown
from trainshed_deploy.stack.forks import python
from trainshed_deploy.stack.home import StackConfig
from trainshed_proto.resources import DEFAULT_CLUSTER

_PATIENCE_SECONDS = 5
_LIVE_JOBS = """
    SELECT jobs.id, jobs.name, jobs.owner FROM scheduler.attempts JOIN scheduler.jobs ON jobs.id = job_id
    WHERE attempts.finished_at IS NULL AND attempts.unstored IS NULL AND attempts.cluster = $1
"""


class LiveJob(NamedTuple):
    id: str
    name: str | None
    owner: str


def wind_down(config: StackConfig) -> WindDown:
    command = python("trainshed_scheduler.shutdown")
    shutdown = Child("shutdown", command, {"TRAINSHED_DATABASE_URL": config.database_url("scheduler")})
    return WindDown(lambda: len(live_jobs(config)), shutdown, starts_jobs="leader")


def live_jobs(config: StackConfig) -> list[LiveJob]:
    """Asked here, since starting that process would slow the stop of an idle stack."""

    async def ask() -> list[LiveJob]:
        connection = await asyncpg.connect(config.database_url("scheduler"), timeout=_PATIENCE_SECONDS)
        try:
            rows = await connection.fetch(_LIVE_JOBS, DEFAULT_CLUSTER, timeout=_PATIENCE_SECONDS)
        finally:
            connection.terminate()
        return [LiveJob(*row) for row in rows]

    try:
        return asyncio.run(ask())
    except (OSError, asyncpg.PostgresError, asyncpg.InterfaceError):  # without it, nothing could be saved
        return []
