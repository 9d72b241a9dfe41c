"""`client.sweeps`"""

from collections.abc import AsyncIterator, Mapping, Sequence
from functools import partial
from typing import Any

from trainshed._api.local_paths import upload_local_paths
from trainshed._api.part import Part
from trainshed._api.polling import poll
from trainshed._blocking import BlockingPart, blocking, iterating
from trainshed._job_file import PathLike, WrittenFile
from trainshed._notices import report
from trainshed._transfer.progress import OnProgress
from trainshed._transport import once, segment
from trainshed._volcengine.job_file import opened_job
from trainshed_proto.sweeps import NewSweep, Sweep
from trainshed_proto.validation import validate


class AsyncSweeps(Part):
    async def submit(
        self,
        job: PathLike | Mapping[str, Any],
        hyperparameters: Mapping[str, Sequence[Any]] | None = None,
        *,
        env: Mapping[str, Sequence[Any]] | None = None,
        max_parallel: int | None = None,
        overrides: Mapping[str, Any] | None = None,
        idempotency_key: str | None = None,
        progress: OnProgress = None,
    ) -> Sweep:
        """Submit the job once for each combination of the values, of hyperparameters and of variables."""
        async with opened_job(self._transport, WrittenFile.load(job, overrides)) as written:
            grids = {"hyperparameters": dict(hyperparameters or {}), **({"env": dict(env)} if env else {})}
            body = {"job": written.document, **grids, "max_parallel": max_parallel}
            validate(NewSweep, body)  # so that a typo is found before the upload
            body["job"] = await upload_local_paths(self._transport, written, progress)
            sweep = await self._transport.fetch(
                Sweep, "POST", "/sweeps", json=body, headers=once(idempotency_key), timeout=None
            )
        report(dict.fromkeys(notice for each in sweep.jobs for notice in each.notices))
        return sweep

    def list(self) -> AsyncIterator[Sweep]:
        """Newest first."""
        return self._transport.items(Sweep, "/sweeps", page_size=10)

    async def get(self, sweep_id: str) -> Sweep:
        return await self._transport.fetch(Sweep, "GET", f"/sweeps/{segment(sweep_id)}")

    async def wait(self, sweep_id: str, *, timeout: float | None = None) -> Sweep:
        """Return once all its jobs have ended, however they ended."""
        return await poll(
            partial(self.get, sweep_id), lambda sweep: sweep.finished, timeout, f"Sweep {sweep_id} has not ended"
        )

    async def stop(self, sweep_id: str) -> Sweep:
        return await self._transport.fetch(Sweep, "POST", f"/sweeps/{segment(sweep_id)}/stop")


class Sweeps(BlockingPart):
    submit = blocking(AsyncSweeps.submit)
    list = iterating(AsyncSweeps.list)
    get = blocking(AsyncSweeps.get)
    wait = blocking(AsyncSweeps.wait)
    stop = blocking(AsyncSweeps.stop)
