"""Turns the saves of an attempt's replicas into the job's outputs and its checkpoint."""

import asyncio
import contextlib
import math
import uuid
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NoReturn

from trainshed_proto.checkpoints import APART
from trainshed_proto.errors import StoreFullError, UnavailableError
from trainshed_proto.files import Artifact
from trainshed_proto.launch import Outcome, Phase, Save, merged_prefix
from trainshed_scheduler.bridge.merge import merge
from trainshed_scheduler.bridge.records import Assignment, Records
from trainshed_scheduler.bridge.remote_runner import RemoteRunner
from trainshed_scheduler.bridge.replica_link import ReplicaLink
from trainshed_scheduler.state.attempts.cuts import Cut, Evidence, complete_cuts
from trainshed_scheduler.state.attempts.verdict import Member
from trainshed_shared.artifacts.manifest import ManifestBuilder, read_manifest
from trainshed_shared.loops import wait_for, with_retries
from trainshed_shared.store import BlobStore

_NAMED_IN_A_NOTICE = 5

_ORDER_AGAIN_SECONDS = 5


class Collector:
    def __init__(
        self, assignment: Assignment, links: Sequence[ReplicaLink], records: Records, store: BlobStore
    ) -> None:
        self._attempt, self._links, self._records, self._store = assignment.attempt, links, records, store
        self._restored = links[0].launch.checkpoint
        self._writers = assignment.restored_writers
        self._accepted = {link.name: assignment.accepted_saves.get(link.name, 0) for link in links}
        self._listed = assignment.listed_saves
        self._before = self._accepted  # a download may still be reading it
        self._manifests: dict[str, dict[str, int]] = {}  # those that were merged here, each with its cut
        self._keep(self._accepted)
        self.news = asyncio.Event()

    async def collect(self) -> NoReturn:
        while True:
            await self._next_news()
            is_asked = any(link.report.saves_asked > link.report.saves_answered for link in self._running())
            if is_asked and all(link.report.started_at for link in self._links):
                await self._save_now()
            elif self._running():
                await self._accept_new_cuts()

    async def conclude(self, members: Sequence[Member]) -> Artifact | None:
        """Records what the replicas left at their end, and returns the job's outputs."""
        left = {link.name: link.report.output or link.report.saves[-1].artifact for link in self._links}
        if not any(left.values()):
            return self._restored
        await self._accept_new_cuts(ended=True)
        output, kept_apart = await self._merged(left)
        if kept_apart:
            await self._notice(_describe_clashes(kept_apart))
        succeeded = all(member.succeeded for member in members if member.decides)
        if not succeeded and self._links[0].launch.spec.resumable and not all(map(self._is_accepted, self._links)):
            await self._notice("The job ended while it saved. A resume starts without that unfinished checkpoint.")
        await with_retries(partial(self._records.keep_output, self._attempt, output))
        return output

    def _is_accepted(self, link: ReplicaLink) -> bool:
        last = link.report.saves[-1]
        return last.number == self._accepted[link.name] and last.changed_at is None

    def _running(self) -> list[ReplicaLink]:
        return [link for link in self._links if link.report.phase == Phase.RUNNING]

    async def _next_news(self) -> None:
        await self.news.wait()
        self.news.clear()

    async def _accept_new_cuts(self, *, ended: bool = False) -> None:
        saves = {
            link.name: [save for save in link.report.saves if save.number >= self._accepted[link.name]]
            for link in self._links
        }
        # Before any wait, so that no runner deletes them meanwhile.
        self._keep(self._before, self._accepted, *({name: save.number} for name, own in saves.items() for save in own))
        for cut in complete_cuts(saves, Evidence(min(map(_seen_until, self._links)), ended, self._writers)):
            numbers = _numbers(cut)
            if numbers != self._accepted and all(numbers[name] >= self._accepted[name] for name in numbers):
                await self._accept(cut)

    def _keep(self, *cuts: Mapping[str, int]) -> None:
        """With those of the job's listed checkpoints."""
        for link in self._links:
            link.kept_saves = sorted({cut[link.name] for cut in (*cuts, *self._listed) if link.name in cut})

    async def _save_now(self) -> None:
        """A script has said that this is a good moment, so nothing is judged."""
        order, asked = uuid.uuid4().hex, {link.name: link.report.saves_asked for link in self._links}
        is_to_order = True
        while late := [link for link in self._links if link.report.phase < Phase.DONE and not _obeying(link, order)]:
            if all(link.report.saves_answered >= asked[link.name] for link in self._links):
                return self.news.set()  # its node put the request off during an outage
            if is_to_order:
                save = [link.tell(partial(RemoteRunner.save, key=link.key, order=order)) for link in late]
                await asyncio.gather(*save)
            is_to_order = not await wait_for(self.news, _ORDER_AGAIN_SECONDS)  # a runner may have died with it
        # One that failed meanwhile may have left half a checkpoint. The others are about to be stopped.
        if all(_obeying(link, order) or link.report.outcome == Outcome(exit_code=0) for link in self._links):
            await self._accept({link.name: _obeying(link, order) or link.report.saves[-1] for link in self._links})
            for link in self._running():
                await link.tell(partial(RemoteRunner.answer_saves, key=link.key, count=asked[link.name]))
        while any(link.report.saves_answered < asked[link.name] for link in self._running()):
            await self._next_news()
        return self.news.set()

    async def _accept(self, cut: Cut) -> None:
        for link in self._links:
            link.kept_saves = sorted({*link.kept_saves, cut[link.name].number})
        artifacts = {name: save.artifact for name, save in cut.items()}
        if any(artifacts.values()):
            artifact, _ = await self._merged(artifacts)
            self._listed = await with_retries(partial(self._records.keep_checkpoint, self._attempt, artifact, cut))
            if artifact not in artifacts.values():
                self._manifests[artifact.manifest] = _numbers(cut)
        self._before, self._accepted = self._accepted, _numbers(cut)
        await self._free_manifests()

    async def _free_manifests(self) -> None:
        """A merged manifest is of no use once one of its saves may be deleted."""
        in_use = {link.name: link.saves_in_use for link in self._links}
        if old := [key for key, cut in self._manifests.items() if any(cut[name] not in in_use[name] for name in cut)]:
            with contextlib.suppress(UnavailableError):  # the janitor frees them after the attempt
                await asyncio.to_thread(self._store.delete, old)
            self._manifests = {key: cut for key, cut in self._manifests.items() if key not in old}

    async def _merged(self, artifacts: Mapping[str, Artifact | None]) -> tuple[Artifact, list[str]]:
        changed = {name: artifact for name, artifact in artifacts.items() if artifact}
        if len(changed) == 1 and not (self._restored and len(artifacts) > 1):
            return next(iter(changed.values())), []

        async def store() -> tuple[Artifact, list[str]]:
            try:
                return await asyncio.to_thread(self._store_merged, changed)
            except StoreFullError as error:
                await self._records.note_full_store(self._attempt, error.detail)
                raise

        return await with_retries(store)

    def _store_merged(self, artifacts: Mapping[str, Artifact]) -> tuple[Artifact, list[str]]:
        restored = read_manifest(self._store, self._restored.manifest) if self._restored else ()
        merged = merge(
            restored, {name: read_manifest(self._store, artifact.manifest) for name, artifact in artifacts.items()}
        )
        manifest, key = ManifestBuilder(), f"{merged_prefix(*self._attempt)}/{uuid.uuid4().hex}"
        for entry in merged.entries:
            manifest.add(entry)
        self._store.put(key, manifest.content())
        return manifest.describe(key), merged.kept_apart

    async def _notice(self, message: str) -> None:
        await with_retries(partial(self._records.notice, self._attempt, message))


def _obeying(link: ReplicaLink, order: str) -> Save | None:
    return next((save for save in link.report.saves if save.order == order), None)


def _seen_until(link: ReplicaLink) -> float:
    """A replica that failed or was stopped might have gone on to write its part."""
    outcome, ended_at = link.report.outcome, link.report.ended_at
    if not outcome or not ended_at or link.report.phase < Phase.DONE:
        return min(link.heard_at, ended_at.timestamp() if ended_at else math.inf)
    return ended_at.timestamp() if outcome.reason_code else math.inf


def _numbers(cut: Mapping[str, Save]) -> dict[str, int]:
    return {name: save.number for name, save in cut.items()}


def _describe_clashes(paths: Sequence[str]) -> str:
    more = f" and {len(paths) - _NAMED_IN_A_NOTICE:,} more" if len(paths) > _NAMED_IN_A_NOTICE else ""
    named = ", ".join(map(repr, paths[:_NAMED_IN_A_NOTICE])) + more
    return f"Several replicas wrote {named}. The first one's shows, and the others' are under {APART}/REPLICA/."
