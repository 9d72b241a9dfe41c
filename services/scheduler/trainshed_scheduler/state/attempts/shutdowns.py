"""What a shutdown of the stack means for a job."""

from trainshed_proto.launch import Outcome
from trainshed_proto.spec import JobSpec

REQUEUED = Outcome(reason_code="preempted", reason="Preempted: the stack was shut down.")
STOPPED = Outcome(reason_code="stopped", reason="Stopped: the stack was shut down.")


def may_run_again(spec: JobSpec, *, has_started: bool) -> bool:
    """Only a job whose file says that it can stand a second start gets one unasked."""
    retries = spec.retry is not None and spec.retry.max > 0 and "node_lost" in spec.retry.when
    return not has_started or spec.resumable or spec.preemptible or retries


def outcome_for(spec: JobSpec, *, has_started: bool) -> Outcome:
    return REQUEUED if may_run_again(spec, has_started=has_started) else STOPPED
