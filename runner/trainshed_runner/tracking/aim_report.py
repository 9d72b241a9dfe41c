"""Reads the file in which a job's processes report what they track with Aim."""

import os
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from trainshed_launch.tracking.recipe import AIM_REPORT
from trainshed_proto.limits import MIB
from trainshed_proto.points import RECORD_BYTES, Context, RunRecord, Step, Time, Word
from trainshed_runner.tracking.batch import Batch
from trainshed_runner.tracking.files import opened

_POINT = TypeAdapter(tuple[Word, Context, Step, bool, float | None, Time, dict[Word, float]])
_MOST_BYTES = 16 * 1024 * MIB


class AimReport:
    def __init__(self, run_folder: Path) -> None:
        self._folder, self._offset = run_folder, 0
        self.runs: set[str] = set()
        self.refused = 0

    def size(self) -> int:
        with opened(self._folder, AIM_REPORT) as descriptor:
            return 0 if descriptor is None else os.fstat(descriptor).st_size

    def read(self, batch: Batch) -> bool:
        """Takes a bounded part of what is new. Returns whether more is waiting."""
        with opened(self._folder, AIM_REPORT) as descriptor:
            if descriptor is None or self._offset > _MOST_BYTES:
                return False
            data = os.pread(descriptor, RECORD_BYTES, self._offset)
        more = len(data) == RECORD_BYTES
        whole, newline, _ = data.rpartition(b"\n")
        self._offset += len(whole) + 1 if newline else more * len(data)  # a line that is too long is passed over
        for line in whole.splitlines():
            try:
                self._take(line, batch)
            except ValidationError:
                self.refused += 1
        return more

    def _take(self, line: bytes, batch: Batch) -> None:
        if line.startswith(b"{"):
            record = RunRecord.model_validate_json(line)
            batch.describe(record.model_copy(update={"source": "aim"}))
            self.runs.add(record.run)
            return
        run, context, step, counted, epoch, time, values = _POINT.validate_json(line)
        for name, value in values.items():
            batch.add(run, name, context, step=step, time=time, value=value, epoch=epoch, counted=counted)
