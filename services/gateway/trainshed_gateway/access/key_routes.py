"""`/keys` and `/tickets`"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query
from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncSession

from trainshed_gateway.access.ancestry import Descendants, ancestry_to_pass_on
from trainshed_gateway.access.authentication import KnownCaller, KnownCredential, ticket_purpose
from trainshed_gateway.access.credentials import Kind, expiry_after, issue
from trainshed_gateway.access.users import KEY_FROM_SETTINGS, find_user
from trainshed_gateway.context import Context
from trainshed_gateway.tables import CredentialRow
from trainshed_proto.errors import ConflictError, NotFoundError, blaming
from trainshed_proto.fields import Name, Page
from trainshed_proto.limits import KEY_GENERATIONS
from trainshed_proto.logins import KeyLogin
from trainshed_proto.users import CreatedKey, Key, MadeChoice, NewKey, NewTicket, Ticket
from trainshed_shared.database import now
from trainshed_shared.idempotency import RepeatableSecret
from trainshed_shared.listing import Listing, sorted_by
from trainshed_shared.seals import seal
from trainshed_shared.web.changes import Changes
from trainshed_shared.web.policies import Effect, policy
from trainshed_shared.web.service import API, IdempotencyKey

router = APIRouter(prefix=API, tags=["access"])

_TICKET_LIFETIME = timedelta(minutes=1)
_MOST_NAMED = 30
_KEYS = select(CredentialRow).filter_by(kind=Kind.KEY)
_show = partial(Key.model_validate, from_attributes=True)
_Keys = Annotated[
    Listing,
    sorted_by(
        "id",
        id=CredentialRow.id,
        name=CredentialRow.name,
        created_at=CredentialRow.created_at,
        expires_at=CredentialRow.expires_at,
        last_used_at=CredentialRow.last_used_at,
    ),
]


def _expiry_of(new: NewKey | KeyLogin) -> datetime | None:
    return expiry_after(new.expires_in) if new.expires_in else None


async def add_key(
    session: AsyncSession, user: str, new: NewKey | KeyLogin, secret: RepeatableSecret, ancestry: Sequence[str]
) -> CreatedKey:
    if len(ancestry) >= KEY_GENERATIONS:
        raise ConflictError(
            f"This login comes from a line of {KEY_GENERATIONS:,} keys, each made with the one before. "
            "Ask an administrator for a new key."
        )
    row, token = await issue(
        session, Kind.KEY, user, secret, _expiry_of(new), ancestry, name=new.name, read_only=new.read_only
    )
    return CreatedKey(**_show(row).model_dump(), token=token)


@router.post("/keys", status_code=201)
async def create_key(
    gateway: Context, credential: KnownCredential, new: NewKey | None = None, idempotency_key: IdempotencyKey = None
) -> CreatedKey:
    new = new or NewKey()
    user = new.user or credential.caller.name
    credential.caller.must_own(user, "create this key")
    credential.caller.must_outlast(user, _expiry_of(new), "create one that lasts longer")
    secret = RepeatableSecret(gateway.vault, idempotency_key, credential.id, new.model_dump_json())
    async with gateway.database.transaction() as session:
        with blaming("user"):
            await find_user(session, user)
        return await add_key(session, user, new, secret, await ancestry_to_pass_on(session, credential))


@router.get("/keys")
async def list_keys(listing: _Keys, gateway: Context, caller: KnownCaller, user: Name | None = None) -> Page[Key]:
    """The caller's keys, expired ones included. Administrators may name another user."""
    user = user or caller.name
    caller.must_own(user, "list these keys")
    async with gateway.database.transaction() as session:
        return (await listing.fetch(session, _KEYS.filter_by(user=user))).page(_show)


@router.delete("/keys/{key_id}", status_code=204)
async def revoke_key(
    key_id: Name,
    gateway: Context,
    credential: KnownCredential,
    audit: Changes,
    made: Annotated[MadeChoice, Query(description="What becomes of all that was made with the key.")] = "keep",
) -> None:
    """With `made=revoke`, the keys, sessions and passwords that it made end too, and its schedules and subscriptions
    pause. That works also after the key has gone. With `keep` they stay. With `ask`, the answer is 409 `key_made_more`
    and names them, if there are more than sessions.
    """
    caller, descendants = credential.caller, Descendants(gateway, key_id, credential)
    elsewhere = await descendants.named_by_scheduler() if made == "ask" else []
    async with gateway.database.transaction() as session:
        row = await session.scalar(_KEYS.filter_by(id=key_id).with_for_update())
        is_theirs = row is not None and (caller.admin or row.user == caller.name)
        if not is_theirs and made != "revoke":
            raise _no_key(key_id)
        if is_theirs and key_id == KEY_FROM_SETTINGS:
            raise ConflictError("This key is the gateway's `admin_token` setting. Change that, and restart it.")
        things = [*await descendants.in_words(session), *elsewhere]
        if things and made == "ask":
            raise ConflictError(
                f"Key {key_id} is not revoked yet, since these were made with it: {_some_of(things)}. "
                "If it may have been stolen, revoke them too. Otherwise keep them.",
                code="key_made_more",
            )
        if made != "keep":
            await descendants.end(session)
        if is_theirs:
            await session.delete(row)
    if made == "revoke":  # only now, so that the key is dead even if the scheduler is down
        things += await descendants.in_scheduler(end=True)
        if not (is_theirs or things):
            raise _no_key(key_id)
        audit.note({"made": things}, {"made": []})


def _no_key(key_id: str) -> NotFoundError:
    return NotFoundError(f"There is no key `{key_id}`.")


def _some_of(things: list[str]) -> str:
    return ", ".join(things[:_MOST_NAMED]) + (f", and {len(things) - _MOST_NAMED} more" * (len(things) > _MOST_NAMED))


@router.post("/tickets", status_code=201)
@policy(effect=Effect.READS, makes_credential=True)
async def create_ticket(new: NewTicket, gateway: Context, credential: KnownCredential) -> Ticket:
    """Lets a browser GET one path for a minute, where it cannot add a header: a download or a stream."""
    expiry = now() + _TICKET_LIFETIME
    # It names the credential, not the user, so it can do no more than that, and ends with it.
    ticket = seal(gateway.settings.signing_key, ticket_purpose(new.path), {"sub": credential.id}, expiry)
    return Ticket(ticket=ticket, expires_at=expiry)
