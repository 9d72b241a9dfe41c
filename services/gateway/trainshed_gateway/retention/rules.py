"""Stores the retention rules, and applies them or counts what they would remove. Several replicas may do so at once."""

import asyncio
import json
import logging
from typing import NoReturn

import httpx
from sqlalchemy import ColumnElement, Integer, delete, func, literal_column, select
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncSession

from trainshed_gateway.context import Gateway
from trainshed_gateway.events import history
from trainshed_gateway.events.visibility import expire_audiences
from trainshed_gateway.tables import AuditRow, Base, DeliveryRow, EventRow, RetentionRow
from trainshed_proto.errors import TrainshedError
from trainshed_proto.retention import (
    ExpiredCache,
    ExpiredJobs,
    Expiry,
    RetentionReport,
    RetentionRules,
    cache_subject,
    length_of,
)
from trainshed_shared.database import now
from trainshed_shared.identity import Caller

log = logging.getLogger(__name__)

_OURSELVES = Caller("retention", admin=True)
_EVERY_SECONDS = 3600
_FIRST_AFTER_SECONDS = 600  # time to change a rule, should a stack be restored for the sake of its old jobs


async def load_rules(session: AsyncSession) -> RetentionRules:
    return RetentionRules.model_validate({row.kind: row.period for row in await session.scalars(select(RetentionRow))})


async def store_rules(session: AsyncSession, changes: RetentionRules) -> None:
    for kind, period in changes.model_dump(exclude_unset=True).items():
        row = insert(RetentionRow).values(kind=kind, period=period)
        await session.execute(row.on_conflict_do_update(index_elements=["kind"], set_={"period": period}))


async def expire_regularly(gateway: Gateway) -> NoReturn:
    await asyncio.sleep(_FIRST_AFTER_SECONDS)
    while True:
        try:
            async with gateway.database.transaction() as session:
                rules = await load_rules(session)
            await expire(gateway, rules, preview=False)
        except (TrainshedError, httpx.HTTPStatusError) as error:
            log.warning("The retention rules could not be applied: %s", error)
        await asyncio.sleep(_EVERY_SECONDS)


async def expire(gateway: Gateway, rules: RetentionRules, *, preview: bool) -> RetentionReport:
    def due(period: str) -> Expiry | None:
        return Expiry(before=now() - length, preview=preview) if (length := length_of(period)) else None

    report = RetentionReport(rules=rules)
    if expiry := due(rules.jobs):
        answer = await gateway.services["scheduler"].call(_OURSELVES, "POST", "/internal/retention", expiry, slow=True)
        report.jobs = ExpiredJobs.model_validate_json(answer)
    if expiry := due(rules.checkpoints):
        path = "/internal/retention/checkpoints"
        report.checkpoints = int(await gateway.services["scheduler"].call(_OURSELVES, "POST", path, expiry, slow=True))
    if expiry := due(rules.caches):
        report.caches = await _expire_caches(gateway, expiry)
    if expiry := due(rules.events):
        async with gateway.database.transaction() as session:
            report.events = await _expire_rows(
                session, EventRow, await history.prunable(session, expiry.before), expiry
            )
    if expiry := due(rules.deliveries):
        ended = (DeliveryRow.created_at < expiry.before) & DeliveryRow.next_try_at.is_(None)
        async with gateway.database.transaction() as session:
            report.deliveries = await _expire_rows(session, DeliveryRow, ended, expiry)
    if expiry := due(rules.audit):
        async with gateway.database.transaction() as session:
            report.audit = await _expire_rows(session, AuditRow, AuditRow.time < expiry.before, expiry)
    if not preview:
        await expire_audiences(gateway.services, gateway.database)
        counts = report.model_dump(include={"checkpoints", "events", "deliveries", "audit"}) | {
            "jobs": report.jobs.count
        }
        log.info("Applied the retention rules.", extra={"fields": counts})
    return report


async def _expire_rows(session: AsyncSession, table: type[Base], old: ColumnElement[bool], expiry: Expiry) -> int:
    one = literal_column("1", Integer)
    rows = select(one).select_from(table).where(old) if expiry.preview else delete(table).where(old).returning(one)
    return await session.scalar(select(func.count()).select_from(rows.cte())) or 0


async def _expire_caches(gateway: Gateway, expiry: Expiry) -> list[ExpiredCache]:
    async def ask(node: str) -> ExpiredCache:
        answer = await gateway.bus.ask(cache_subject(node), expiry.model_dump_json().encode())
        return ExpiredCache.model_validate_json(answer) if answer else ExpiredCache(node=node, answered=False)

    names = await gateway.services["scheduler"].call(_OURSELVES, "GET", "/internal/node-names")
    return await asyncio.gather(*map(ask, json.loads(names)))
