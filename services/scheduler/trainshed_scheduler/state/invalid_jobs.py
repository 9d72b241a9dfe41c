"""Fails a stored job that no longer validates, so that it cannot hold up the others."""

import logging

from pydantic import ValidationError
from sqlalchemy.ext.asyncio import AsyncSession

from trainshed_proto.fields import as_message
from trainshed_proto.jobs import JobState
from trainshed_proto.launch import Outcome, Phase
from trainshed_proto.units import listed
from trainshed_proto.validation import explain
from trainshed_scheduler.state.accounts import close_account
from trainshed_scheduler.state.events.attempts import emit_attempts_end
from trainshed_scheduler.state.tables import JobRow
from trainshed_scheduler.state.transitions import transition
from trainshed_shared.database import now

log = logging.getLogger(__name__)


async def fail_invalid(session: AsyncSession, job: JobRow, error: ValidationError) -> None:
    """The caller holds the job's row lock. The bridge's sweep stops any replica that still runs."""
    outcome = Outcome(reason_code="bad_input", reason=(reason := _reason(error)))
    log.warning("Job %s has failed. %s", job.id, reason)
    if job.attempts and not (attempt := job.attempts[-1]).finished_at:
        attempt.finished_at, attempt.reason, attempt.reason_code = now(), reason, outcome.reason_code
        for replica in attempt.replicas:
            replica.phase = Phase.DONE
        await close_account(session, job)
        emit_attempts_end(session, job)
    transition(session, job, JobState.FAILED, reason, outcome)


def _reason(error: ValidationError) -> str:
    # It names only the fields, since a validator's message may quote a secret.
    fields = sorted({each.field for each in explain(error.errors()).errors if each.field})
    where = f": it refuses {listed(fields, 5)}" if fields else ""
    return as_message(f"This version of Trainshed cannot read the job as it was stored{where}. Submit it again.")
