"""The index against a plain dictionary, on streams that are written straight to the store."""

import asyncio
import json
import random
from datetime import UTC, datetime

import pytest
from pydantic import SecretStr

from trainshed_deploy.stack.home import Home
from trainshed_metrics.context import Metrics
from trainshed_metrics.index.indexer import catch_up
from trainshed_metrics.runs.curve_replies import as_json
from trainshed_metrics.runs.curves import Wanted, read_curves
from trainshed_metrics.runs.table import runs_of
from trainshed_proto.launch import ReplicaId
from trainshed_proto.logs import SEGMENT_BYTES, segment_key
from trainshed_proto.points import POINTS_STREAM, JobBrief, PointsRecord, PurgeRecord, RunRecord
from trainshed_shared.bus import Bus
from trainshed_shared.database import Database

pytestmark = pytest.mark.needs("one_node")


class Streams:
    def __init__(self, stack, store, job_id):
        database = Database(SecretStr(Home(stack.home).load().database_url("metrics")), "metrics")
        self.metrics = Metrics(database, store, Bus(SecretStr("")), scheduler=None)
        facts = dict.fromkeys(["id", "name", "kind", "state", "owner", "project"], job_id)
        replicas = [(attempt, "worker", 0, False) for attempt in (1, 2)]
        self.job = JobBrief(**facts, created_at=datetime.now(UTC), hyperparameters={}, metrics={}, replicas=replicas)
        self._written = {attempt: RunRecord(run=str(attempt)).model_dump_json() + "\n" for attempt in (1, 2)}

    def track(self, attempt, points):
        columns = {"steps": [*points], "values": [*points.values()], "epochs": [None] * len(points)}
        times = [1 + step / 1000 for step in points]
        self.write(attempt, PointsRecord(run=str(attempt), name="loss", times=times, **columns))

    def write(self, attempt, record):
        start = len(self._written[attempt]) // SEGMENT_BYTES
        data = self._written[attempt] = self._written[attempt] + record.model_dump_json() + "\n"
        for segment in range(start, 1 + len(data) // SEGMENT_BYTES):
            key = segment_key(ReplicaId(job_id=self.job.id, attempt=attempt), segment, POINTS_STREAM)
            self.metrics.store.put(key, data[segment * SEGMENT_BYTES :][:SEGMENT_BYTES].encode())

    async def check(self, expected):
        await asyncio.gather(*(catch_up(self.metrics, [self.job]) for _ in range(2)))
        curves = await read_curves(self.metrics, [self.job], Wanted([], "step", 0), "ada")
        [curve] = json.loads(b"".join(as_json(curves, "step")))["items"]
        assert list(zip(curve["x"], curve["values"], strict=True)) == sorted(expected.items())
        [run] = await runs_of(self.metrics, [self.job])
        summary = [run["metrics"]["loss"][key] for key in ("last", "min", "max", "points")]
        assert summary == [expected[max(expected)], min(expected.values()), max(expected.values()), len(expected)]


def test_points_in_any_order_and_a_lost_nodes_late_ones_give_one_right_curve(stack, store, name):
    async def scenario():
        streams, chance, expected = Streams(stack, store, name), random.Random(1), {}
        for _ in range(12):
            end = max(expected, default=0)
            start = chance.choice([end + 1, end + 1, chance.randint(0, end)])
            points = {step: chance.random() for step in range(start, start + chance.choice([1, 30, 9000]))}
            streams.track(1, points)
            await streams.check(expected := expected | points)
        cut = max(expected) // 2
        streams.track(2, {cut: 5.0})
        await streams.check(expected := {step: value for step, value in expected.items() if step < cut} | {cut: 5.0})
        streams.track(1, {3: -1.0, cut + 1: 9.0})
        await streams.check(expected := expected | {3: -1.0})
        streams.track(2, later := {step: float(step) for step in range(cut + 1, cut + 20_000)})
        await streams.check(expected | later)
        streams.write(2, PurgeRecord(run="2", step=cut + 8193))
        await streams.check(expected | {step: value for step, value in later.items() if step < cut + 8193})
        streams.write(2, PurgeRecord(run="2", step=cut))
        await streams.check({step: value for step, value in expected.items() if step < cut})
        await streams.metrics.database.engine.dispose()

    asyncio.run(scenario())
