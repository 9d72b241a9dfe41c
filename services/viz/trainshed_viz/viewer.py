"""One viewer's life: copy its jobs' files, run its program, keep the files fresh, and leave nothing behind."""

import asyncio
import contextlib
import logging
import secrets
from collections import deque
from datetime import UTC, datetime
from typing import NoReturn

import httpx

from trainshed_proto.errors import ConflictError, NotFoundError, TrainshedError, UnavailableError
from trainshed_proto.units import format_duration
from trainshed_proto.viewers import PAGES, JobOutput, Viewer, ViewerKind, ViewerState
from trainshed_shared.folders import remove_tree
from trainshed_shared.identity import Caller
from trainshed_shared.loops import with_retries
from trainshed_viz.environments import built
from trainshed_viz.jobs import Jobs, output_artifacts
from trainshed_viz.mirror import Mirror
from trainshed_viz.programs import PROGRAMS
from trainshed_viz.server import serving
from trainshed_viz.settings import VizSettings

log = logging.getLogger(__name__)

_REFRESH_SECONDS = 2
_LOG_LINES = 1000


class _UnwantedError(Exception):
    """Nothing is wrong, but the viewer has no reason to go on."""


class LiveViewer:
    def __init__(self, owner: Caller, kind: ViewerKind, job_ids: list[str], settings: VizSettings, jobs: Jobs) -> None:
        # All viewers share an origin, so one's page must not be able to guess another's address.
        self.id = f"v-{secrets.token_hex(8)}"
        self.prefix = f"{PAGES}/{self.id}"
        self.owner, self.kind, self.job_ids = owner, kind, job_ids
        self.idle_timeout = settings.viewer_idle_timeout
        self.log: deque[str] = deque(maxlen=_LOG_LINES)
        self._settings, self._program, self._folder = settings, PROGRAMS[kind], settings.viewer_folder / self.id
        self._mirror = Mirror(self._folder / "jobs", self._program, settings.viewer_files, self.log.append)
        self._state: ViewerState = "starting"
        self._reason: str | None = "Fetching the jobs' files."
        self._created_at = self._used_at = datetime.now(UTC)
        self._http: httpx.AsyncClient | None = None
        self._jobs = jobs
        self._outputs: dict[str, JobOutput] = {}
        self._work = asyncio.create_task(self._serve())
        self._life = asyncio.create_task(self._live())

    @property
    def has_ended(self) -> bool:
        return self._state in ("stopped", "failed")

    def show(self) -> Viewer:
        return Viewer(
            id=self.id,
            kind=self.kind,
            owner=self.owner.name,
            jobs=self.job_ids,
            state=self._state,
            reason=self._reason,
            files=len(self._mirror.paths),
            idle_timeout=self.idle_timeout,
            created_at=self._created_at,
            used_at=self._used_at,
        )

    def touch(self) -> None:
        self._used_at = datetime.now(UTC)

    def use(self) -> httpx.AsyncClient:
        """The HTTP client for the viewer's pages.

        Asking for it counts as use, and raises unless the viewer is running.
        """
        if self.has_ended:
            raise ConflictError(f"This viewer has ended. {self._reason} Open it again with `trainshed viz open`.")
        if self._http is None:
            raise UnavailableError(f"This viewer is starting. {self._reason}")
        self.touch()
        return self._http

    async def stop(self, reason: str) -> None:
        if not self.has_ended:
            self._state, self._reason = "stopped", reason
            self._work.cancel()
        await asyncio.shield(self._life)

    async def _live(self) -> None:
        try:
            await self._work
        except asyncio.CancelledError:
            pass
        except _UnwantedError as why:
            self._state, self._reason = "stopped", str(why)
        except TrainshedError as error:
            self._state, self._reason = "failed", error.detail
        except Exception as error:
            log.exception("The viewer %s failed.", self.id)
            self._state, self._reason = "failed", f"It could not run: {error}"
        await self._mirror.close()
        await asyncio.to_thread(remove_tree, self._folder)

    async def _serve(self) -> NoReturn:
        program, settings = self._program, self._settings
        await with_retries(self._refresh)
        while True:  # once more if files appear that need more software, such as a running job's first trace
            needed = program.environment_for(self._mirror.paths)
            self._wait_for(f"Installing {needed.title}, unless an earlier viewer has." if needed else None)
            environment = await built(needed, settings, self.log.append) if needed else None
            self._wait_for(f"Starting {program.title}.")
            async with serving(program, self._folder, self.prefix, environment, settings, self.log.append) as server:
                self._state, self._reason, self._http = "running", None, server.http
                self.touch()
                while program.environment_for(self._mirror.paths) in (needed, None):
                    await server.watch(_REFRESH_SECONDS)
                    if (datetime.now(UTC) - self._used_at).total_seconds() > self.idle_timeout:
                        raise _UnwantedError(f"Nobody used it for {format_duration(self.idle_timeout)}.")
                    with contextlib.suppress(UnavailableError):  # it shows what it has meanwhile
                        await self._refresh()

    def _wait_for(self, reason: str | None) -> None:
        self._state, self._reason, self._http = "starting", reason, None

    async def _refresh(self) -> None:
        try:
            outputs = await self._jobs.all_of(self.owner, self.job_ids)
        except NotFoundError:
            raise _UnwantedError(f"One of its jobs was deleted, or {self.owner.name} may no longer see it.") from None
        if outputs == self._outputs and all(each.finished_at for each in outputs.values()):
            return
        artifacts = output_artifacts(outputs)
        if self._program.reads_aim_repos:
            artifacts |= await self._jobs.aim_repos(self.owner, self.job_ids)
        await self._mirror.refresh(self._jobs.store, artifacts)
        self._outputs = outputs
