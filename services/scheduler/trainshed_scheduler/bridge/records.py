"""Reads what attempts must do, and writes down what their replicas report."""

import contextlib
import math
from collections.abc import AsyncIterator, Collection, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from pydantic import ValidationError
from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncSession

from trainshed_proto.checkpoints import RestorePoint
from trainshed_proto.fields import as_message
from trainshed_proto.files import Artifact
from trainshed_proto.inputs import JobInputs
from trainshed_proto.jobs import JobState
from trainshed_proto.launch import AttemptId, Launch, Peer, Phase, ReplicaId, Report
from trainshed_proto.queues import QueueSettings
from trainshed_proto.spec import JobSpec
from trainshed_proto.units import format_duration, parse_duration, parse_size
from trainshed_proto.unix_identities import UnixIdentity
from trainshed_scheduler.planner.request import Gang
from trainshed_scheduler.state import goodput
from trainshed_scheduler.state.accounts import close_account
from trainshed_scheduler.state.attempts.cuts import Cut
from trainshed_scheduler.state.attempts.endings import end_attempt
from trainshed_scheduler.state.attempts.verdict import Member
from trainshed_scheduler.state.checkpoints import listed_saves, record_cut
from trainshed_scheduler.state.contact import has_writable_mount
from trainshed_scheduler.state.deletion import ask_for_cleanup
from trainshed_scheduler.state.events.attempts import emit_attempt
from trainshed_scheduler.state.findings import Findings, note_gpu_use
from trainshed_scheduler.state.gangs import gang_in
from trainshed_scheduler.state.idle_devices import note_idle_devices
from trainshed_scheduler.state.invalid_jobs import fail_invalid
from trainshed_scheduler.state.networks import node_addresses
from trainshed_scheduler.state.preemption import note_suspension
from trainshed_scheduler.state.queries import audience_of, lock_job, read_jobs
from trainshed_scheduler.state.queue_rules import stop_grace
from trainshed_scheduler.state.schema import WAKE_LEADER, WAKE_RETAINED
from trainshed_scheduler.state.secrets import file_with_secrets
from trainshed_scheduler.state.tables import AttemptRow, JobRow, NodeRow, QueueRow, ReplicaRow, WorkspaceRow
from trainshed_scheduler.state.transitions import add_to_timeline, transition
from trainshed_scheduler.state.unix_identities import identities_of
from trainshed_scheduler.state.unstored import end_if_unstored, reopen_if_unstored
from trainshed_scheduler.state.workspaces import note_workspace_report, workspace_launch, workspaces_of
from trainshed_shared.backups import is_held
from trainshed_shared.database import Database, notify, now
from trainshed_shared.vault import Vault

_STANDING = (
    JobRow.state,
    JobRow.reason_code,
    AttemptRow.suspension_order,
    AttemptRow.wants_stacks,
    AttemptRow.abandoned,
    JobRow.stop_grace,
    AttemptRow.max_runtime,
    JobRow.time_used,
)


class Standing(NamedTuple):
    """What the rest of the scheduler wants of a live attempt."""

    state: str = JobState.STARTING
    reason_code: str | None = None  # why it is to stop
    suspension_order: int = 0
    wants_stacks: bool = False
    abandoned: dict[str, str] | None = None  # the nodes that it is not to wait for, each with the reason
    stop_grace: float = math.inf  # a forced stop or a lower ceiling may shorten it
    max_runtime: float | None = None  # an update may change it
    time_used: float = 0  # by earlier attempts


class Assignment(NamedTuple):
    attempt: AttemptId
    replicas: list[tuple[Launch, Report]]  # each with the last report that was recorded
    accepted_saves: dict[str, int]
    listed_saves: list[dict[str, int]]  # those of its checkpoints that the job keeps
    restored_writers: list[str]
    replaceable: bool  # whether the loss of a node brings a retry
    gang: Gang


class Records:
    """Whatever is written for an attempt that has ended is ignored."""

    def __init__(self, database: Database, vault: Vault, cluster: str) -> None:
        self._database, self._vault, self._cluster = database, vault, cluster
        self.findings = Findings(database, self._live)

    async def live_attempts(self) -> dict[AttemptId, Standing]:
        async with self._database.transaction() as session:
            rows = await session.execute(
                select(AttemptRow.job_id, AttemptRow.number, *_STANDING)
                .join(JobRow)
                .where(AttemptRow.finished_at.is_(None), AttemptRow.cluster == self._cluster)
            )
            return {AttemptId._make(row[:2]): Standing._make(row[2:]) for row in rows}

    async def live_replicas(self) -> set[str]:
        """The keys of the live attempts' replicas, without those that were given up."""
        query = select(AttemptRow.job_id, AttemptRow.number, ReplicaRow.role, ReplicaRow.index).join(ReplicaRow)
        lost = ReplicaRow.last_report[("outcome", "reason_code")].as_string().is_not_distinct_from("node_lost")
        query = query.where(AttemptRow.finished_at.is_(None), ~(lost & (ReplicaRow.phase == Phase.DONE)))
        async with self._database.transaction() as session:
            rows = await session.execute(query)
        return {ReplicaId(job_id=job, attempt=number, role=role, index=index).key for job, number, role, index in rows}

    async def last_seen(self, node: str) -> datetime | None:
        async with self._database.transaction() as session:
            return await session.scalar(select(NodeRow.seen_at).filter_by(name=node))

    async def assignments(self, attempt_ids: Collection[AttemptId]) -> list[Assignment]:
        """What these attempts must run, if they are still live. A job that no longer validates is failed instead."""
        if not attempt_ids:
            return []
        async with self._database.transaction() as session:
            jobs = await read_jobs(session, {each.job_id for each in attempt_ids})
            listed = {job.id: await listed_saves(session, job) for job in jobs.values() if job.checkpoint}
            queues = {row.name: row.settings for row in await session.scalars(select(QueueRow))}
            closed = await node_addresses(session)
            identities = await identities_of(session, {job.owner for job in jobs.values()})
            workspaces = await workspaces_of(session, jobs.values())
            audiences = {job.id: await audience_of(session, job) for job in jobs.values() if has_writable_mount(job)}
        assignments = []
        for attempt_id in attempt_ids:
            job = jobs.get(attempt_id.job_id)
            if job and _is_live(job, attempt_id):
                saves, queue, identity = listed.get(job.id, []), queues[job.queue], identities[job.owner]
                workspace, audience = workspaces.get(job.id), audiences.get(job.id, [])
                try:
                    assignments.append(
                        self._assignment(job, attempt_id, saves, queue, identity, closed, workspace, audience)
                    )
                except ValidationError as error:
                    await self._fail_invalid(attempt_id, error)
        return assignments

    async def _fail_invalid(self, attempt_id: AttemptId, error: ValidationError) -> None:
        async with self._live(attempt_id) as (session, job):
            if job:
                await fail_invalid(session, job, error)

    def _assignment(
        self,
        job: JobRow,
        attempt_id: AttemptId,
        listed: list[dict[str, int]],
        queue: QueueSettings,
        identity: UnixIdentity,
        closed: list[str],
        workspace: WorkspaceRow | None,
        audience: list[str] | None,
    ) -> Assignment:
        attempt = job.attempts[-1]
        restored = RestorePoint.model_validate(attempt.restored) if attempt.restored else None
        limit = attempt.max_runtime
        spec = JobSpec.model_validate(file_with_secrets(job, self._vault))
        spec.max_runtime = format_duration(limit) if limit else None  # the queue's may be the smaller
        spec.stop_grace = f"{stop_grace(queue, job.stop_grace):.3f}s"
        peers = [Peer.model_validate(replica, from_attributes=True) for replica in attempt.replicas]
        inputs, credentials = JobInputs.model_validate(job.inputs), self._vault.open(job.credentials)

        def launch(replica: ReplicaRow) -> Launch:
            return Launch(
                replica=attempt.id_of(replica),
                owner=job.owner,
                identity=identity,
                spec=spec,
                inputs=inputs,
                allocation=replica.allocation,
                credentials=credentials,
                checkpoint=restored.artifact if restored else None,
                checkpoint_time=restored.written_at if restored else None,
                checkpoint_rank=restored.rank if restored else 0,
                time_limit=limit - job.time_used if limit else None,
                max_processes=queue.max_processes,
                max_log_bytes=parse_size(queue.max_log_size),
                max_device_idle=parse_duration(queue.max_device_idle or "0"),
                peers=peers,
                fenced=attempt.replaceable and has_writable_mount(job),
                network=attempt.network,
                firewalled=attempt.network == "host" and queue.host_network != "permitted",
                closed_addresses=closed,
                open_addresses=queue.open_addresses,
                workspace=workspace_launch(workspace, job, queue, self._vault) if workspace else None,
                audience=audience,
                gang_secret=self._vault.fingerprint(f"gang {job.id} {attempt.number}"),
            )

        replicas = [(launch(replica), replica.report) for replica in attempt.replicas]
        accepted, writers = attempt.accepted_saves or {}, restored.writers if restored else []
        return Assignment(attempt_id, replicas, accepted, listed, writers, attempt.replaceable, gang_in(spec, queue))

    async def record(self, replica_id: ReplicaId, report: Report) -> bool:
        """Returns whether a backup is copying the saves that were on record before."""
        async with self._live(AttemptId(replica_id.job_id, replica_id.attempt)) as (session, job):
            if job:
                [replica] = (each for each in job.attempts[-1].replicas if job.attempts[-1].id_of(each) == replica_id)
                await _apply(session, job, replica, report)
                end_if_unstored(session, job)
        if report.phase != Phase.RUNNING or not any(save.artifact for save in report.saves):
            return False
        async with self._database.transaction() as session:
            return await is_held(session, "saves")

    async def notice(self, attempt_id: AttemptId, message: str) -> None:
        async with self._live(attempt_id) as (session, job):
            if job:
                add_to_timeline(session, job, as_message(message))

    async def audience(self, attempt_id: AttemptId) -> list[str] | None:
        async with self._live(attempt_id) as (session, job):
            return await audience_of(session, job) if job else []

    async def keep_checkpoint(self, attempt_id: AttemptId, artifact: Artifact, cut: Cut) -> list[dict[str, int]]:
        """Returns the saves that this attempt's listed checkpoints are made of."""
        async with self._live(attempt_id) as (session, job):
            return await record_cut(session, job, artifact, cut) if job else []

    async def keep_output(self, attempt_id: AttemptId, artifact: Artifact) -> None:
        async with self._live(attempt_id) as (_, job):
            if job:
                job.output = job.attempts[-1].output = artifact.model_dump(mode="json")
                job.saved_at = now()

    async def finish(self, attempt_id: AttemptId, members: Sequence[Member]) -> None:
        async with self._live(attempt_id) as (session, job):
            if job:
                reopen_if_unstored(job)
                end_attempt(session, job, members)

    async def note_full_store(self, attempt_id: AttemptId, refusal: str) -> None:
        async with self._live(attempt_id) as (session, job):
            if job:
                end_if_unstored(session, job, refusal)

    async def clean_up(self, job_ids: Collection[str]) -> None:
        async with self._database.transaction() as session:
            ask_for_cleanup(session, job_ids)

    @contextlib.asynccontextmanager
    async def _live(self, attempt_id: AttemptId) -> AsyncIterator[tuple[AsyncSession, JobRow | None]]:
        """The job, locked, if this is still its attempt."""
        async with self._database.transaction() as session:
            job = await lock_job(session, attempt_id.job_id)
            yield session, job if job and _is_live(job, attempt_id) else None


def _is_live(job: JobRow, attempt_id: AttemptId) -> bool:
    return len(job.attempts) == attempt_id.number and not job.attempts[-1].finished_at


async def _apply(session: AsyncSession, job: JobRow, replica: ReplicaRow, report: Report) -> None:
    attempt, before = job.attempts[-1], replica.report
    if report.sequence <= before.sequence:
        return
    replica.phase, replica.last_report = report.phase, report.model_dump(mode="json")
    if report.retained and not before.retained:
        replica.retained_until = now() + timedelta(seconds=parse_duration(job.spec["retain"]))
        notify(session, WAKE_RETAINED)
    if report.started_at and not attempt.started_at:
        attempt.started_at = report.started_at
        job.started_at = job.started_at or report.started_at
        emit_attempt(session, job, "started")
        if job.state == JobState.STARTING:
            transition(session, job, JobState.RUNNING, "The inputs are in place, and the command has started.")
    await note_suspension(session, job, report.suspension)
    await note_workspace_report(session, job, report)
    if report.idle_seconds != before.idle_seconds:
        await note_idle_devices(session, job)
    speaker = f"{attempt.id_of(replica).name}: " if len(attempt.replicas) > 1 else ""
    for notice in report.notices[len(before.notices) :]:
        add_to_timeline(session, job, speaker + notice)
    if report.has_used_gpus not in (None, before.has_used_gpus):
        who = attempt.id_of(replica).name if speaker else "The job"
        note_gpu_use(session, job, who, has_used_gpus=bool(report.has_used_gpus))
    if before.phase < Phase.SAVING <= report.phase:
        notify(session, WAKE_LEADER)
        if speaker and report.outcome and report.outcome.reason_code not in (None, "stopped"):
            add_to_timeline(session, job, f"{speaker}{report.outcome.reason}")
        if all(each.phase >= Phase.SAVING for each in attempt.replicas):
            # This may be heard only after an outage, which is not the job's time.
            ended_at = min(now(), max(each.report.ended_at or now() for each in attempt.replicas))
            await close_account(session, job, ended_at)
            goodput.note_late_end(job, ended_at, max(each.report.lapsed_seconds for each in attempt.replicas))
            if job.state == JobState.RUNNING:
                job.reason = "The command has ended. Its log and outputs are being saved."
