"""Gathers single points into records."""

from collections.abc import Iterator, Mapping

from trainshed_proto.points import PointsRecord, PurgeRecord, Record, RunRecord

_POINTS_PER_RECORD = 4096

_Series = tuple[str, str, tuple[tuple[str, str], ...], bool]
_Point = tuple[int, float | None, float, float]


class Batch:
    def __init__(self) -> None:
        self.runs: dict[str, RunRecord] = {}
        self.series: dict[_Series, list[_Point]] = {}
        self._earlier: list[PointsRecord | PurgeRecord] = []  # up to the last purge

    def describe(self, run: RunRecord) -> None:
        self.runs[run.run] = run

    def add(
        self,
        run: str,
        name: str,
        context: Mapping[str, str],
        *,
        step: int,
        time: float,
        value: float,
        epoch: float | None = None,
        counted: bool = False,
    ) -> None:
        self.series.setdefault((run, name, tuple(context.items()), counted), []).append((step, epoch, time, value))

    def purge(self, run: str, step: int) -> None:
        self._earlier += [*self._points(), PurgeRecord(run=run, step=step)]
        self.series = {}

    def records(self, restored_at: float | None) -> Iterator[Record]:
        for run in self.runs.values():
            yield run.model_copy(update={"restored_at": restored_at})
        yield from self._earlier
        yield from self._points()

    def _points(self) -> Iterator[PointsRecord]:
        for (run_id, name, context, counted), points in self.series.items():
            for start in range(0, len(points), _POINTS_PER_RECORD):
                steps, epochs, times, values = map(list, zip(*points[start : start + _POINTS_PER_RECORD], strict=True))
                yield PointsRecord.model_construct(
                    run=run_id,
                    name=name,
                    context=dict(context),
                    counted=counted,
                    steps=steps,
                    epochs=epochs,
                    times=times,
                    values=values,
                )
