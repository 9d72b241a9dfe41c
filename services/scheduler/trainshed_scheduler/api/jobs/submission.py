"""Accepting a job: check it, pin its inputs, and queue it once."""

import contextlib
import re
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field, replace

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError

from trainshed_launch.hyperparameters import check_hyperparameters_arrive
from trainshed_proto.errors import ConflictError, TrainshedError, UnavailableError
from trainshed_proto.files import StoredTree
from trainshed_proto.inputs import JobInputs
from trainshed_proto.jobs import JobState, new_job_id
from trainshed_proto.pins import Pinned, PinRequest
from trainshed_proto.sources import JobWeights, ModelWeights, split_reference
from trainshed_proto.spec import JobSpec
from trainshed_proto.units import parse_duration
from trainshed_proto.visibility import as_columns
from trainshed_scheduler.api.context import Scheduler
from trainshed_scheduler.api.flavors.resolving import resolve_flavors, resolve_models_flavor
from trainshed_scheduler.api.jobs.admission import admit
from trainshed_scheduler.api.jobs.audience import default_visibility, jobs_read_by
from trainshed_scheduler.api.jobs.output_uses import hold_outputs, outputs_named_by
from trainshed_scheduler.api.jobs.resource_checks import check_model_permits
from trainshed_scheduler.api.jobs.searching import trigrams_of
from trainshed_scheduler.state.gangs import stored_gang
from trainshed_scheduler.state.secrets import secure_variables
from trainshed_scheduler.state.tables import JobRow, SweepRow
from trainshed_scheduler.state.transitions import add_to_timeline, announce
from trainshed_shared.database import now
from trainshed_shared.identity import Caller
from trainshed_shared.vault import Vault

_SAME_THROUGHOUT = ("model", "code", "datasets", "pretrained", "resources", "roles")  # a sweep


@dataclass(frozen=True)
class Submission:
    caller: Caller
    spec: JobSpec
    idempotency_key: str | None
    derived_from: JobRow | None = None  # the job that it clones or evaluates
    notices: Sequence[str] = ()


@dataclass
class Batch:
    """Jobs whose inputs are pinned, and which are not stored yet."""

    jobs: list[JobRow] = field(default_factory=list)
    outputs_used: dict[str, StoredTree] = field(default_factory=dict)
    may_be_stored: bool = False


async def submit(scheduler: Scheduler, submission: Submission) -> JobRow:
    return await submit_together(scheduler, [submission], None)


async def submit_together(scheduler: Scheduler, submissions: Sequence[Submission], sweep: SweepRow | None) -> JobRow:
    """All or none. They differ in their hyperparameters alone; the first has the Idempotency-Key, and is returned."""
    written = [each.spec.model_dump_json(exclude_defaults=True) for each in submissions]
    fingerprint = scheduler.vault.fingerprint(repr((written, sweep and [sweep.max_parallel])))
    # Pinning may be slow. With nothing to pin, a repeat is found by failing.
    if _has_inputs(submissions[0].spec) and (
        earlier := await _earlier_submission(scheduler, submissions[0], fingerprint)
    ):
        return earlier
    try:
        async with prepared(scheduler, submissions) as batch, scheduler.database.transaction() as session:
            session.add_all(filter(None, [sweep]))
            await session.flush()
            for job in batch.jobs:
                job.fingerprint, job.sweep = fingerprint, sweep.id if sweep else None
                session.add(job)
                await session.flush()
                await hold_outputs(session, job, batch.outputs_used)
                announce(session, job, f"{job.owner} submitted the job, with priority {job.priority}.")
                for notice in job.inputs["notices"]:
                    add_to_timeline(session, job, notice)
            batch.may_be_stored = True  # even if the commit's answer is lost
    except (IntegrityError, TrainshedError) as error:
        if earlier := await _earlier_submission(scheduler, submissions[0], fingerprint):
            return earlier
        if isinstance(error, TrainshedError):
            raise
        raise ConflictError("The job's project or queue has just been deleted.") from None
    return batch.jobs[0]


@contextlib.asynccontextmanager
async def prepared(scheduler: Scheduler, submissions: Sequence[Submission]) -> AsyncIterator[Batch]:
    """Checks the jobs and pins their inputs. Afterwards it unpins them, unless they may have been stored."""
    submissions = [_secured(submission) for submission in submissions]
    caller, first, batch, job_ids = submissions[0].caller, submissions[0].spec, Batch(), []
    async with scheduler.database.transaction() as session:
        written = first.resources
        await resolve_flavors(session, first, is_derived=submissions[0].derived_from is not None)
        await admit(session, caller, first, awaits_model=bool(first.model))
        batch.outputs_used = await outputs_named_by(session, caller, first)
        jobs_read = await jobs_read_by(session, first, caller.name, submissions[0].derived_from)
    leading: Pinned | None = None
    try:
        for submission in submissions:
            job_ids.append(new_job_id())
            submission.spec.priority = first.priority
            if batch.jobs:  # the same versions and commit as the first, whatever has moved since
                submission = _following(submission, batch.jobs[0])
            request = _pin_request(submission)
            request.job_outputs, request.skip_environment = batch.outputs_used, bool(batch.jobs)
            request.foreign_jobs = [job.id for job in jobs_read if job.owner != caller.name]
            pinned = await _pin_inputs(scheduler, caller, job_ids[-1], submission.spec, request)
            leading = leading or pinned
            pinned.spec.environment, pinned.inputs.environment = leading.spec.environment, leading.inputs.environment
            pinned.credentials = leading.credentials
            if pinned is leading and first.model:  # which may have filled in the resources
                async with scheduler.database.transaction() as session:
                    await resolve_models_flavor(session, pinned.spec, written)
                    check_model_permits(pinned.spec, pinned.inputs)
                    await admit(session, caller, pinned.spec)
            if pinned is leading:
                check_hyperparameters_arrive(pinned.spec)
                if "visibility" not in first.model_fields_set:
                    await _narrow(scheduler, pinned, caller, jobs_read)
            pinned.spec.visibility, pinned.spec.max_visibility = leading.spec.visibility, None
            pinned.inputs.notices = leading.inputs.notices
            batch.jobs.append(_new_job(scheduler.vault, job_ids[-1], submission, pinned))
        yield batch
    finally:
        with contextlib.suppress(UnavailableError):
            for job_id in job_ids if _has_inputs(first) and not batch.may_be_stored else ():
                await scheduler.registry.call(caller, "DELETE", f"/internal/pins/{job_id}")


def _secured(submission: Submission) -> Submission:
    spec, notices = secure_variables(submission.spec)
    return replace(submission, spec=spec, notices=[*submission.notices, *notices])


async def _narrow(scheduler: Scheduler, pinned: Pinned, caller: Caller, jobs_read: Sequence[JobRow]) -> None:
    if not (jobs_read or pinned.audiences or pinned.spec.max_visibility):
        return
    async with scheduler.database.transaction() as session:
        pinned.spec.visibility, notices = await default_visibility(
            session, pinned.spec, caller.name, jobs_read, pinned.audiences
        )
    pinned.inputs.notices = notices + pinned.inputs.notices


def _following(submission: Submission, first: JobRow) -> Submission:
    fixed = {key: first.spec[key] for key in _SAME_THROUGHOUT if key in first.spec}
    return replace(submission, spec=JobSpec.model_validate(submission.spec.as_written() | fixed), derived_from=first)


def store_pinned(job: JobRow, pinned: Pinned, vault: Vault) -> None:
    """Write the spec, and the columns that repeat parts of it for queries and the planner."""
    spec = pinned.spec
    job.spec, job.inputs = spec.to_document(), pinned.inputs.model_dump(mode="json")
    job.credentials = vault.seal(pinned.model_dump()["credentials"])
    for column in ("name", "description", "tags", "kind", "project", "queue", "priority", "preemptible"):
        setattr(job, column, getattr(spec, column))
    job.trigrams = trigrams_of(job.id, job.name, job.description)
    job.visibility, job.viewers = as_columns(spec.visibility)
    job.max_runtime, job.stop_grace = parse_duration(spec.max_runtime or "0") or None, parse_duration(spec.stop_grace)
    job.gang = stored_gang(spec)
    sources = [source.job if isinstance(source, JobWeights) else source.model for source in spec.pretrained]
    job.evaluates = sources[0] if sources and spec.kind == "evaluation" else None
    models = [spec.model, *(source.model for source in spec.pretrained if isinstance(source, ModelWeights))]
    job.model_versions = sorted(set(filter(None, models)))


async def _earlier_submission(scheduler: Scheduler, submission: Submission, fingerprint: str) -> JobRow | None:
    if submission.idempotency_key is None:
        return None
    query = select(JobRow).filter_by(owner=submission.caller.name, idempotency_key=submission.idempotency_key)
    async with scheduler.database.transaction() as session:
        job = (await session.scalars(query)).unique().first()
    if job and job.fingerprint != fingerprint:
        raise ConflictError(
            f"This Idempotency-Key made job {job.id}, from a different request. Use a new key.",
            code="idempotency_key_reused",
        )
    return job


def _pin_request(submission: Submission) -> PinRequest:
    request = PinRequest(document=submission.spec.as_written() | {"secret_env": {}})
    if original := submission.derived_from:
        inputs, spec = JobInputs.model_validate(original.inputs), submission.spec
        request.derived_from, request.is_clone = original.id, original.kind == spec.kind
        if inputs.code and original.spec["code"] == spec.to_document().get("code"):
            request.same_code, request.git_hosts = inputs.code.digest, inputs.git_hosts
        own = list(original.spec["datasets"].values())
        if inputs.model and inputs.model.code and original.spec.get("code") == {"upload": inputs.model.code.id}:
            request.code_of_model = inputs.model.model
        else:
            own.append(original.spec.get("code"))
        request.own_uploads = [each["upload"] for each in own if isinstance(each, dict) and "upload" in each]
        if inputs.model and inputs.model.reference == spec.model:
            request.known_model = inputs.model
        for source, part in zip(original.spec["pretrained"], inputs.pretrained, strict=True):
            request.known_weights |= {source["model"]: part.tree.digest} if "model" in source else {}
    return request


def _has_inputs(spec: JobSpec) -> bool:
    return any((spec.model, spec.code, spec.datasets, spec.pretrained, spec.mounts, spec.output, spec.environment))


async def _pin_inputs(scheduler: Scheduler, caller: Caller, job_id: str, spec: JobSpec, request: PinRequest) -> Pinned:
    if not _has_inputs(spec):
        return Pinned(spec=spec.model_copy(update={"secret_env": {}}))
    answer = await scheduler.registry.call(caller, "PUT", f"/internal/pins/{job_id}", request, slow=True)
    return Pinned.model_validate_json(answer)


def _new_job(vault: Vault, job_id: str, submission: Submission, pinned: Pinned) -> JobRow:
    job = JobRow(
        id=job_id,
        owner=submission.caller.name,
        idempotency_key=submission.idempotency_key,
        secrets=vault.seal(submission.spec.secret_env),
        reserved=False,
        claiming=False,
        time_used=0,
        state=JobState.QUEUED,
        created_at=now(),
        attempts=[],
        publications=[],
    )
    pinned.spec.name = pinned.spec.name or _invent_name(pinned.spec, job_id)
    pinned.inputs.notices = list(dict.fromkeys([*pinned.inputs.notices, *submission.notices]))
    store_pinned(job, pinned, vault)
    return job


def _invent_name(spec: JobSpec, job_id: str) -> str:
    script = re.search(r"([\w-]{1,100})\.(?:py|sh)\b", spec.command)
    stem = split_reference(spec.model)[0] if spec.model else script[1] if script else "job"
    return f"{stem}{'-evaluation' if spec.kind == 'evaluation' else ''}-{job_id.rpartition('-')[2]}"
