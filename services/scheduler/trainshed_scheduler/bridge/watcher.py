"""Watches one attempt through its runners, and concludes its diagnosis."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, NoReturn

from trainshed_proto.errors import UnavailableError
from trainshed_proto.launch import AttemptId, Phase
from trainshed_proto.units import format_duration, parse_duration
from trainshed_proto.watches import Observation, ProcessStacks, Stacks, Watch
from trainshed_scheduler.bridge import diagnosis
from trainshed_scheduler.bridge.records import Records
from trainshed_scheduler.bridge.replica_link import ReplicaLink
from trainshed_scheduler.bridge.stack_comparison import compare
from trainshed_scheduler.state.attempts.verdict import Member
from trainshed_scheduler.state.findings import Trouble
from trainshed_shared.database import now
from trainshed_shared.loops import with_retries

log = logging.getLogger(__name__)


class Watcher:
    def __init__(self, attempt: AttemptId, links: Sequence[ReplicaLink], records: Records) -> None:
        self._attempt, self._links, self._findings = attempt, links, records.findings
        self._watch = links[0].launch.spec.watch or Watch()
        self._is_hung: bool | None = None  # an earlier bridge may have found it so
        self._losses: set[str] = set()

    async def watch(self, is_running: Callable[[], bool]) -> None:
        while self._watch.hang or self._watch.processes:
            await asyncio.sleep(self._watch.look_seconds)
            if is_running() and all(link.report.started_at for link in self._links):
                try:
                    await self._look()
                except UnavailableError as error:  # while a node is silent, nothing is known of the job
                    log.warning("Job %s could not be watched. %s", self._attempt.job_id, error)

    async def serve_stacks(self, wanted: asyncio.Event) -> NoReturn:
        while True:
            await wanted.wait()
            await with_retries(partial(self._findings.keep_stacks, self._attempt, await self._stacks("request")))
            wanted.clear()

    async def conclude(self, members: Sequence[Member]) -> None:
        """Comes before the job is queued again, so that a retry finds the nodes at fault cordoned."""
        if self._watch.diagnose and (checks := diagnosis.checks_of(members)):
            if faults := diagnosis.all_faults(checks):
                await with_retries(partial(self._findings.cordon, faults))
            found = diagnosis.conclude(self._attempt.number, checks, now())
            await with_retries(partial(self._findings.keep_diagnosis, self._attempt, found))

    async def _look(self) -> None:
        observations = await asyncio.gather(*map(_observe, self._links))
        for loss in (loss for each in observations for loss in each.losses if loss not in self._losses):
            if await self._alert("process_lost", loss):
                self._losses.add(loss)
        if self._watch.hang and self._running():
            await self._judge(min(each.quiet_seconds for each in observations), parse_duration(self._watch.hang))

    async def _judge(self, quiet_seconds: float, limit: float) -> None:
        is_hung = quiet_seconds >= limit
        if is_hung and not self._is_hung:
            message = f"The job has shown no progress for {format_duration(limit)}."
            self._is_hung = await self._alert("hang", message, await self._stacks("hang"))
        elif not is_hung and self._is_hung is not False:
            await self._findings.clear_hang(self._attempt)
            self._is_hung = False

    async def _alert(self, kind: Trouble, message: str, stacks: Stacks | None = None) -> bool:
        retry = self._links[0].launch.spec.retry
        ends = retry is not None and kind in retry.when
        message += f" {stacks.summary}" if stacks else ""
        return await self._findings.raise_alert(self._attempt, kind, message, stacks, ends_it=ends)

    async def _stacks(self, cause: Literal["hang", "request"]) -> Stacks:
        links = self._running()
        answers = await asyncio.gather(*map(_stacks_of, links))
        processes = [process for answer in answers for process in answer or ()]
        odd, summary = compare(processes)
        for process in odd:
            process.differs = True
        return Stacks(
            attempt=self._attempt.number,
            taken_at=now(),
            cause=cause,
            summary=summary,
            processes=processes,
            unanswered=[link.name for link, answer in zip(links, answers, strict=True) if answer is None],
        )

    def _running(self) -> list[ReplicaLink]:
        return [link for link in self._links if link.report.phase == Phase.RUNNING and not link.report.outcome]


async def _observe(link: ReplicaLink) -> Observation:
    if ended_at := link.report.ended_at:  # its end is progress too: it may have been the only one that prints
        return Observation(quiet_seconds=(now() - ended_at).total_seconds())
    return await link.runner.observe(link.key)


async def _stacks_of(link: ReplicaLink) -> list[ProcessStacks] | None:
    with contextlib.suppress(UnavailableError):
        return await link.runner.stacks(link.key)
    return None
