"""Listing and filtering among 100,000 stored jobs, and among 10,000. The rows are copies of one real job's."""

import asyncio
import itertools
import random
from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import httpx
from pydantic import SecretStr
from sqlalchemy import insert, select, text

from benchmarks.results import Result, p95, seconds
from benchmarks.stacks import config_of, running_stack, succeeded
from trainshed_scheduler.api.jobs.trigrams import trigrams_of
from trainshed_scheduler.state.tables import AttemptRow, JobRow, ReplicaRow
from trainshed_shared.database import Database

FEW, MANY, PROJECTS, USERS, BATCH = 10_000, 100_000, 10, 20, 2000
MODELS = ["resnet", "bert", "unet", "llama", "vit", "whisper", "yolo", "mlp"]
# Each fills a page at both sizes, or finds the same few jobs, so that the answers are equally long.
FILTERS: list[dict[str, Any]] = [
    {},
    {"state": "failed"},
    {"state": ["queued", "running"]},
    {"project": "p3"},
    {"project": "p3", "state": "failed", "kind": "training"},
    {"owner": "u7"},
    {"queue": "default"},
    {"tag": "baseline"},
    {"tag": "paper"},
    {"search": "resnet"},
    {"search": "ablation"},
    {"search": "nothing like it"},
    {"kind": "debug"},
]


def measure(folder: Path) -> Iterator[Result]:
    with running_stack(folder) as stack, stack.client() as client:
        succeeded(client, client.jobs.submit({"command": "true", "hyperparameters": {"lr": "1e-3", "epochs": "10"}}))
        for number in range(PROJECTS):
            client.projects.create(f"p{number}")
        member, times = client.keys.create(user=client.users.create("u7").name).token, []
        for numbers in (range(FEW), range(FEW, MANY)):
            asyncio.run(_store_copies(config_of(stack).database_url("scheduler"), numbers))
            with stack.http(member) as http:
                times.append(1000 * p95(_seconds_of_requests(http)))
    work = f"Listing and filtering {MANY:,} jobs, p95"
    yield Result(work, times[1], "ms", f"Among {FEW:,}", times[0], at_most=1.5)
    yield Result(work, times[1], "ms", at_most=100)


def _seconds_of_requests(http: httpx.Client) -> list[float]:
    def fetch(wanted: dict[str, Any]) -> None:
        http.get("/jobs", params=wanted).raise_for_status()

    return [seconds(partial(fetch, wanted)) for _ in range(21) for wanted in FILTERS][len(FILTERS) :]


async def _store_copies(url: str, numbers: range) -> None:
    database = Database(SecretStr(url), "scheduler")
    tables: list[Any] = [JobRow.__table__, AttemptRow.__table__, ReplicaRow.__table__]
    async with database.transaction() as session:
        originals = [(await session.execute(select(table).limit(1))).one()._asdict() for table in tables]
    for start in numbers[::BATCH]:
        copies = [_copy(number, *originals) for number in range(start, start + BATCH)]
        async with database.transaction() as session:
            for table, rows in zip(tables, zip(*copies, strict=True), strict=True):
                await session.execute(insert(table), rows)
    async with database.engine.connect() as connection:  # what autovacuum does within a minute
        await (await connection.execution_options(isolation_level="AUTOCOMMIT")).execute(text("VACUUM ANALYZE"))
    await database.engine.dispose()


def _copy(number: int, job: dict[str, Any], attempt: dict[str, Any], replica: dict[str, Any]) -> list[dict[str, Any]]:
    rng, is_rare, key = random.Random(number), number < 20, number + 1000
    created_at = job["created_at"] - timedelta(minutes=5 * (MANY - number))
    job_id, name = f"t-{created_at:%Y%m%d%H%M%S}-{number:05x}", f"{rng.choice(MODELS)}-{number}"
    description = "An ablation of the schedule" if is_rare else "One more try"
    varied = {
        "id": job_id,
        "position": key,
        "created_at": created_at,
        "name": name,
        "description": description,
        "trigrams": trigrams_of(job_id, name, description),
        "idempotency_key": job_id,
        "owner": f"u{rng.randrange(USERS)}",
        "project": f"p{rng.randrange(PROJECTS)}",
        "kind": "debug" if is_rare else rng.choices(["training", "evaluation"], [8, 2])[0],
        "state": rng.choices(["succeeded", "failed", "stopped"], [7, 2, 1])[0],
        "visibility": rng.choices(["queue", "private"], [9, 1])[0],
        "tags": list(itertools.compress(["baseline", "paper"], [rng.random() < 0.1, is_rare])),
    }
    return [job | varied, attempt | {"id": key, "job_id": job_id}, replica | {"attempt_id": key}]
