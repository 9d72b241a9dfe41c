"""`client.runs`. What only some of its methods need is imported there, so that comparing starts quickly."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trainshed._api.part import Part
from trainshed._blocking import BlockingPart, blocking
from trainshed._runs.curves import Curves
from trainshed._runs.table import RunTable
from trainshed._transfer.progress import OnProgress
from trainshed._transport import once
from trainshed_proto.errors import BadInputError
from trainshed_proto.fields import Page
from trainshed_proto.jobs import Job
from trainshed_proto.run_queries import Condition, Order, RunQuery
from trainshed_proto.runs import PACKED_CURVES, SAME_X, Axis, Difference, Reindexed, RunImport, RunPage
from trainshed_proto.validation import validate

if TYPE_CHECKING:
    from trainshed._job_file import PathLike
    from trainshed_proto.code_changes import FileChange
    from trainshed_proto.tensors import TensorComparison

_PAGE, _JOBS_AT_ONCE = 10_000, 50


class AsyncRuns(Part):
    async def table(
        self,
        jobs: Sequence[str] = (),
        *,
        project: str | None = None,
        kind: str | None = None,
        sweep: str | None = None,
        tags: Sequence[str] = (),
        where: Sequence[str | Condition] = (),
        order: Sequence[str | Order] = (),
        limit: int | None = None,
    ) -> RunTable:
        """The runs of these jobs, or of all that match. Write `where` like `lr<0.01`, and `order` like `min(loss)`."""
        written = {"jobs": _listed(jobs), "project": project, "kind": kind, "sweep": sweep, "tags": _listed(tags)}
        conditions = [Condition.parse(each) if isinstance(each, str) else each for each in _listed(where)]
        orders = [Order.parse(each) if isinstance(each, str) else each for each in _listed(order)]
        query = validate(
            RunQuery, written | {"where": conditions, "order": orders, "limit": min(limit or _PAGE, _PAGE)}
        )
        runs = []
        while True:
            page = await self._transport.fetch(RunPage, "POST", "/runs/query", json=query.model_dump())
            runs += page.items
            query.cursor = page.next_cursor
            if not query.cursor or (limit and len(runs) >= limit):
                return RunTable(runs=runs[:limit], total=page.total, differing=page.differing)

    async def of_model(self, reference: str) -> RunTable:
        """The runs of the job that made a model version, and then those of its evaluations."""
        from trainshed._api.models import version_path

        page = await self._transport.fetch(RunPage, "GET", f"{version_path(reference)}/metrics")
        return RunTable(runs=page.items, total=page.total, differing=page.differing)

    async def curves(
        self, jobs: Sequence[str], metrics: Sequence[str] = (), *, axis: Axis = "step", points: int | None = None
    ) -> Curves:
        """Every point, or at most `points` of each curve, among which are its spikes."""
        ids, found = list(dict.fromkeys(_listed(jobs))), validate(Curves, {"axis": axis, "items": []})
        for start in range(0, len(ids), _JOBS_AT_ONCE):
            wanted = {"job": ids[start : start + _JOBS_AT_ONCE], "metric": _listed(metrics), "axis": axis}
            found.items += (await self._curves("/runs/curves", points=points, **wanted)).items
        return found

    async def resources(self, job_id: str, metrics: Sequence[str] = (), *, points: int | None = None) -> Curves:
        """What each replica used, by time: `cpu`, `memory`, `gpu_load`, `gpu_memory`, `npu_load` and `npu_memory`."""
        return await self._curves(f"{await self._job_path(job_id)}/resources", metric=_listed(metrics), points=points)

    async def differences(self, first: str, second: str) -> list[Difference]:
        """What else sets two jobs apart: code, data, environment, command and resources."""
        path = f"{await self._job_path(first)}/differences/{await self._job_id(second)}"
        return (await self._transport.fetch(Page[Difference], "GET", path)).items

    async def code_changes(self, first: str, second: str) -> list[FileChange]:
        """The files in which two jobs' code differs, without credential files. Each has a `patch()`."""
        from trainshed_proto.code_changes import FileChange

        path = f"{await self._job_path(first)}/code-changes/{await self._job_id(second)}"
        return (await self._transport.fetch(Page[FileChange], "GET", path)).items

    async def compare_tensors(
        self,
        first: str,
        second: str,
        *,
        rank: int | None = None,
        rtol: float | None = None,
        atol: float | None = None,
        attempts: tuple[int, int] | None = None,
    ) -> TensorComparison:
        """Line up two jobs' dumps, with the first as the reference, and find the first tensor that diverges."""
        from trainshed_proto.tensors import TensorComparison

        attempt, other_attempt = attempts or (None, None)
        params = {"rank": rank, "rtol": rtol, "atol": atol, "attempt": attempt, "other_attempt": other_attempt}
        path = f"{await self._job_path(first)}/tensors/{await self._job_id(second)}"
        return await self._transport.fetch(TensorComparison, "GET", path, params=params, timeout=None)

    async def import_folder(
        self,
        folder: PathLike,
        *,
        project: str | None = None,
        name: str | None = None,
        overrides: Mapping[str, Any] | None = None,
        idempotency_key: str | None = None,
        progress: OnProgress = None,
    ) -> Job:
        """Queue a job of kind `debug` that takes over an `.aim` folder's runs, or a folder's TensorBoard scalars.

        `overrides` may give its `description`, `tags`, `queue`, `visibility` and `hyperparameters`.
        """
        from trainshed._runs.local_files import tracked_files
        from trainshed._transfer.upload import upload

        source = Path(folder).absolute()
        named_after = source.parent if source.name == ".aim" else source
        body = {"upload": "later", "project": project, "name": name or named_after.name or None, **(overrides or {})}
        request = validate(RunImport, body)
        if not (files := await asyncio.to_thread(tracked_files, source)):
            raise BadInputError(f"{folder} holds no Aim run, TensorBoard event file or metrics.json.")
        request.upload = (await upload(self._transport, files, label="runs", unpack=False, progress=progress)).id
        return await self._transport.fetch(
            Job, "POST", "/runs/imports", json=request.model_dump(), headers=once(idempotency_key)
        )

    async def reindex(self, jobs: Sequence[str] = ()) -> int:
        """Rebuild the index of these jobs, or of all, from what is stored with them. Returns how many there were."""
        body = {"jobs": [await self._job_id(each, to_change=True) for each in _listed(jobs)]}
        return (await self._transport.fetch(Reindexed, "POST", "/runs/reindex", json=body, timeout=None)).jobs

    async def _curves(self, path: str, *, points: int | None, **params: object) -> Curves:
        params["points"] = points or 0
        headers = {"Accept": f"{PACKED_CURVES}; {SAME_X}"}
        return Curves.unpack(await self._transport.send("GET", path, params=params, headers=headers))


class Runs(BlockingPart):
    table = blocking(AsyncRuns.table)
    of_model = blocking(AsyncRuns.of_model)
    curves = blocking(AsyncRuns.curves)
    resources = blocking(AsyncRuns.resources)
    differences = blocking(AsyncRuns.differences)
    code_changes = blocking(AsyncRuns.code_changes)
    compare_tensors = blocking(AsyncRuns.compare_tensors)
    import_folder = blocking(AsyncRuns.import_folder)
    reindex = blocking(AsyncRuns.reindex)


def _listed(values: Sequence[Any]) -> list[Any]:
    return [values] if isinstance(values, str) else list(values)
