"""`/join-tokens`"""

from datetime import datetime, timedelta

from fastapi import APIRouter
from sqlalchemy import delete, select

from trainshed_proto.clusters import JoinToken, NewJoinToken
from trainshed_proto.errors import blaming
from trainshed_proto.join import with_fingerprint
from trainshed_proto.units import parse_duration
from trainshed_scheduler.api.clusters.queries import find_cluster
from trainshed_scheduler.api.context import Context
from trainshed_scheduler.state.tables import JoinTokenRow
from trainshed_shared.database import now
from trainshed_shared.idempotency import RepeatableSecret
from trainshed_shared.web.service import API, IdempotencyKey, SignedCaller

router = APIRouter(prefix=f"{API}/join-tokens", tags=["nodes"])

_KEPT_AFTER_EXPIRY = timedelta(days=30)  # so that a late user is told why


@router.post("", status_code=201)
async def create_join_token(
    new: NewJoinToken, scheduler: Context, caller: SignedCaller, idempotency_key: IdempotencyKey = None
) -> JoinToken:
    """For `trainshed node join`. A machine that joins is trusted with every job's files."""
    caller.must_be_admin("let machines join")
    secret = RepeatableSecret(scheduler.vault, idempotency_key, caller.name, new.model_dump_json())

    def token_until(expires_at: datetime) -> JoinToken:
        token = f"tsj_{secret.at(expires_at)}"
        token = with_fingerprint(token, scheduler.trust.fingerprint) if scheduler.trust else token
        return JoinToken(token=token, cluster=new.cluster, expires_at=expires_at)

    async with scheduler.database.transaction() as session:
        with blaming("cluster"):
            cluster = await find_cluster(session, new.cluster)
        await session.refresh(cluster, with_for_update={"key_share": True})  # two tries may overlap
        await session.execute(delete(JoinTokenRow).where(JoinTokenRow.expires_at < now() - _KEPT_AFTER_EXPIRY))
        for row in await session.scalars(select(JoinTokenRow).filter_by(cluster=new.cluster)):
            if row.fingerprint == scheduler.vault.fingerprint((earlier := token_until(row.expires_at)).token):
                return earlier
        made = token_until(now() + timedelta(seconds=parse_duration(new.expires_in)))
        fingerprint = scheduler.vault.fingerprint(made.token)
        session.add(JoinTokenRow(fingerprint=fingerprint, cluster=new.cluster, expires_at=made.expires_at))
    return made


@router.delete("", status_code=204)
async def revoke_join_tokens(scheduler: Context, caller: SignedCaller) -> None:
    """All of them. Machines that have joined stay."""
    caller.must_be_admin("revoke join tokens")
    async with scheduler.database.transaction() as session:
        await session.execute(delete(JoinTokenRow))
