"""The variables that a sweep varies. Its row keeps them among the hyperparameters."""

from collections.abc import Mapping

from sqlalchemy import Select, select
from sqlalchemy.ext.asyncio import AsyncSession

from trainshed_scheduler.state.tables import JobRow, SweepRow

VARIABLE = "$"  # before a variable's name. No hyperparameter's starts with it


def swept_variables(grid: Mapping[str, list[str]]) -> dict[str, list[str]]:
    return {name.removeprefix(VARIABLE): values for name, values in grid.items() if name.startswith(VARIABLE)}


async def variable_labels(session: AsyncSession, jobs: Select[JobRow]) -> dict[str, dict[str, str]]:
    """By job, its values of the swept variables, each as `env.NAME`."""
    sweeps = select(SweepRow.id, SweepRow.hyperparameters).where(SweepRow.id.in_(jobs.with_only_columns(JobRow.sweep)))
    names = {sweep: swept for sweep, grid in await session.execute(sweeps) if (swept := swept_variables(grid))}
    if not names:
        return {}
    query = jobs.with_only_columns(JobRow.id, JobRow.sweep, JobRow.spec["env"]).where(JobRow.sweep.in_(names))
    return {
        job_id: {f"env.{name}": env[name] for name in names[sweep or ""] if name in env}
        for job_id, sweep, env in await session.execute(query)
    }
